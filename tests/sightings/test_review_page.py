"""review.html, in a real browser."""

import json
import os
import shutil
from dataclasses import replace

import pytest
from selenium.webdriver import ActionChains, Chrome, ChromeOptions, ChromeService, Keys
from selenium.webdriver.support.wait import WebDriverWait
from sightings.reviewed import AFLOAT, AWKWARD_NAMES, NOWHERE, OF_THE_DRONE, flight_of, sighting, written

import openwater
from openwater.sightings import review_page
from openwater.sightings.positions import moved

FOUR = sighting(1), sighting(2, OF_THE_DRONE), sighting(3, NOWHERE), sighting(4, name="boat")
OFFLINE = ("disable-background-networking", "disable-component-update", "disable-sync", "disable-quic")


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program or not (driver := shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    for flag in ("headless", "disable-gpu", "no-first-run", "window-size=1366,800", *OFFLINE):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root without it
    with Chrome(options, ChromeService(driver)) as chrome:
        yield chrome


class Page:
    def __init__(self, browser, folder):
        self.browser, self.folder, self.downloads = browser, folder, folder / "downloads"
        allowed = {"behavior": "allow", "downloadPath": str(self.downloads)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", allowed)

    def open(self, flight, name="flight"):
        self.browser.get((written(self.folder / name, flight) / "review.html").as_uri())
        return self

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def text(self, selector):
        return self.find(selector).text

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def wait(self, condition):
        return WebDriverWait(self.browser, 30, 0.02).until(lambda _: condition())

    def decisions(self):
        return self.browser.execute_script(
            "return [...document.querySelectorAll('#list button')].map(t => t.className)"
        )

    def save(self, selector, ending):
        self.find(selector).click()
        return self.wait(
            lambda: next((f for f in self.downloads.glob(f"*{ending}") if f.stat().st_size), None)
        )

    def load(self, file):
        self.browser.execute_script("document.getElementById('message').textContent = ''")
        self.find("#decisions-file").send_keys(str(file))
        return self.wait(lambda: self.text("#message"))

    def forget(self):
        self.browser.execute_script("localStorage.clear()")
        self.browser.refresh()


@pytest.fixture
def page(browser, tmp_path):
    yield Page(browser, tmp_path)
    browser.execute_script("localStorage.clear()")
    assert [entry["message"] for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def test_it_shows_its_pictures_and_notices_and_loads_nothing(page, tmp_path):
    folder = written(tmp_path / "flight", flight_of(*FOUR, unsearched=("b.mp4 is damaged.",)))
    alone = shutil.move(folder / "review.html", tmp_path / "alone.html")
    page.browser.get_log("performance")
    page.browser.get(alone.as_uri())
    sizes = page.browser.execute_script(
        "return Promise.all([...document.querySelectorAll('figure image')].map(async (shown) => {"
        "  const image = Object.assign(new Image(), {src: shown.href.baseVal});"
        "  await image.decode(); return [image.width, image.height]; }))"
    )
    assert sizes == [[224, 224], [640, 360]]
    assert page.text("#notices").startswith("No sighting does not mean that nobody is there.")
    assert "b.mp4 is damaged." in page.text("#unsearched")
    events = [json.loads(entry["message"])["message"] for entry in page.browser.get_log("performance")]
    requests = {e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"}
    assert {url for url in requests if not url.startswith("data:")} == {alone.as_uri()}


def test_keys_decide_and_move_on_and_a_reload_keeps_it_all(page):
    page.open(flight_of(*FOUR)).press("c", Keys.RIGHT, "X", "o")
    assert page.decisions() == ["confirmed", "undecided", "rejected", "other"]
    assert page.text("#title") == "#2 swimmer"
    page.press("u")
    assert page.text("#title") == "#4 boat"
    page.browser.refresh()
    assert page.decisions() == ["confirmed", "undecided", "rejected", "undecided"]
    assert page.text("#title") == "#2 swimmer"
    page.press(Keys.LEFT, Keys.DELETE)
    assert page.decisions()[0] == "undecided"


def test_no_slip_of_the_hand_decides_what_was_not_seen(page):
    page.open(flight_of(*FOUR))
    ActionChains(page.browser).key_down(Keys.CONTROL).send_keys("c").key_up(Keys.CONTROL).perform()
    for is_held in (False, True, True):
        event = {"type": "keyDown", "key": "x", "code": "KeyX", "autoRepeat": is_held}
        page.browser.execute_cdp_cmd("Input.dispatchKeyEvent", event)
    ActionChains(page.browser).double_click(page.find("[data-act=other]")).send_keys(" ").perform()
    assert page.decisions() == ["rejected", "other", "undecided", "undecided"]


def test_each_sighting_starts_with_all_of_the_close_up_that_would_become_a_negative(page):
    def view():
        return page.find("#close-up > svg").get_dom_attribute("viewBox")

    page.open(flight_of(*FOUR)).press("z")
    assert view() == "278 147 56 56"
    page.press("x")
    assert view() == "194 63 224 224"


def test_a_filter_steps_through_one_kind_of_decision(page):
    page.open(flight_of(*FOUR)).press("xcxc")
    page.find("[data-filter=rejected]").click()
    page.press("o")
    assert page.text("#title") == "#3 swimmer"
    assert page.text("#list").split() == ["#3", "swimmer"]


def test_what_it_saves_is_what_the_files_would_be_with_the_confirmed_alone(page, tmp_path):
    awkward = [sighting(5 + index, name=name, file_name=name) for index, name in enumerate(AWKWARD_NAMES)]
    flight = flight_of(*FOUR, *awkward, unsearched=("b.mp4 is damaged.",))
    page.open(flight).press("xccoccc")
    confirmed = written(tmp_path / "confirmed", replace(flight, sightings=(*FOUR[1:3], *awkward)))
    for suffix in ("kml", "geojson", "csv"):
        saved = page.save(f"[data-save={suffix}]", suffix)
        assert saved.read_bytes() == (confirmed / f"sightings.{suffix}").read_bytes()
    assert "A map will not show where these are: #2, #3." in page.text("#message")


def test_copied_coordinates_say_when_they_are_the_drones(page):
    page.open(flight_of(*FOUR))
    page.browser.execute_cdp_cmd(
        "Browser.grantPermissions", {"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}
    )

    def copied(text):
        page.wait(lambda: page.text("#message") == f"Copied {text}")
        return page.browser.execute_script("return navigator.clipboard.readText()") == text

    page.press("p")
    assert copied("-33.856784, 151.215297")
    page.find("#coordinates :last-child").click()
    assert copied("33° 51.407' S, 151° 12.918' E")
    page.press(Keys.RIGHT, "p")
    assert copied("Drone's position, not the object's: -33.857000, 151.216000")
    page.press(Keys.RIGHT, "p")
    assert "nothing was copied" in page.text("#message")
    assert NOWHERE.reason in page.text("#position")


def test_saved_decisions_load_again_and_become_negatives(page, tmp_path):
    page.open(flight_of(*FOUR)).press("cx")
    saved = page.save("#save-decisions", "decisions.json")
    page.forget()
    assert page.load(saved) == "Loaded 2 decisions."
    assert page.decisions() == ["confirmed", "rejected", "undecided", "undecided"]
    made = openwater.negatives(sightings=tmp_path / "flight", decisions=saved, output=tmp_path / "sea")
    assert made.sightings == [2]


def test_a_second_reviewers_file_loses_no_confirmation(page):
    page.open(flight_of(*FOUR)).press("cx")
    saved = page.save("#save-decisions", "decisions.json")
    page.forget()
    page.press("xco")
    assert "differ from yours on #1, #2" in page.load(saved)
    assert page.decisions() == ["confirmed", "confirmed", "other", "undecided"]


def test_decisions_never_reach_another_grouping_at_the_same_address(page, tmp_path):
    page.open(flight_of(*FOUR)).press("xx")
    saved = page.save("#save-decisions", "decisions.json")
    page.open(flight_of(*FOUR[:3], replace(FOUR[3], frames=2)))
    assert "another flight or another grouping" in page.load(saved)
    assert "not a file from Save decisions" in page.load(tmp_path / "flight" / "sightings.csv")
    assert page.decisions() == ["undecided"] * 4
    assert page.open(flight_of(*FOUR)).decisions()[:2] == ["rejected"] * 2


def test_two_tabs_keep_each_others_decisions(page):
    first = page.open(flight_of(*FOUR)).browser.current_window_handle
    page.browser.switch_to.new_window()
    page.open(flight_of(*FOUR)).press(Keys.RIGHT, "c")
    page.browser.close()
    page.browser.switch_to.window(first)
    page.wait(lambda: page.decisions()[1] == "confirmed")
    page.press("x")
    page.browser.refresh()
    assert page.decisions()[:2] == ["rejected", "confirmed"]


def test_it_says_when_the_browser_does_not_keep_decisions(page):
    page.open(flight_of(*FOUR))
    assert page.text("#not-stored") == ""
    page.browser.execute_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    page.press("c")
    assert "Use Save decisions" in page.text("#not-stored")
    assert json.loads(page.save("#save-decisions", ".json").read_bytes())["decisions"] == {"1": "confirmed"}


def test_names_stay_text(page):
    name = " ".join(AWKWARD_NAMES)
    one = sighting(1, replace(AFLOAT, note=name), name=name, file_name=name)
    page.open(flight_of(one, name=name, unsearched=(name,), notes=(name,)))
    for selector in ("title", "h1", "#unsearched", "#notes", "#list", "#title", "#moment", "#note", "#facts"):
        assert name in page.find(selector).get_attribute("textContent")
    assert page.browser.find_elements("tag name", "img") == []


def test_the_plot_has_north_up_and_a_true_scale(page):
    latitude, longitude = moved(AFLOAT.latitude, AFLOAT.longitude, 300, 400)
    north_east = sighting(2, replace(AFLOAT, latitude=latitude, longitude=longitude))
    page.open(flight_of(sighting(1), north_east, paths=()))
    dots, (bar, label) = page.browser.execute_script(
        """const pen = CanvasRenderingContext2D.prototype, dots = [], texts = [];
        let bar;
        pen.arc = (x, y) => dots.push([x, y]);
        pen.fillText = (text) => texts.push(text);
        window.Path2D = function (path) { bar = path.match(/H([\\d.]+)/)[1] - path.match(/M([\\d.]+)/)[1]; };
        pen.stroke = () => {};
        plot.draw();
        return [dots.slice(0, 2), [bar, texts.find((text) => text.endsWith(" m"))]];"""
    )
    metres_per_pixel = float(label.removesuffix(" m")) / bar
    (left, bottom), (right, top) = dots
    assert [(right - left) * metres_per_pixel, (bottom - top) * metres_per_pixel] == pytest.approx(
        [300, 400], abs=0.2
    )
    canvas = page.find("canvas")
    offset = right - canvas.size["width"] / 2, top - canvas.size["height"] / 2
    ActionChains(page.browser).move_to_element_with_offset(canvas, *offset).click().perform()
    assert page.text("#title") == "#2 swimmer"


def test_pictures_that_do_not_fit_are_named_and_close_ups_come_first(page, tmp_path, monkeypatch):
    folder = written(tmp_path / "flight", flight_of(*FOUR))
    room = sum(file.stat().st_size for file in [*folder.glob("close-ups/*"), folder / "frames/1.jpg"])
    monkeypatch.setattr(review_page, "MOST_PICTURE_BYTES", room)
    page.open(flight_of(*FOUR))
    assert "no room for 3 pictures" in page.text("#notes")
    assert page.text("#frame") == ""
    page.press(Keys.RIGHT)
    assert (page.text("#close-up"), "Open frames/2.jpg" in page.text("#frame")) == ("", True)


def test_a_flight_without_sightings_or_pictures_says_so(page):
    page.open(flight_of(paths=())).press("cxup")
    assert "found nothing" in page.text("main")
    assert "nobody is there" in page.text("#notices")
    page.open(flight_of(sighting(1, NOWHERE, pictures=None), paths=()))
    assert "could not be read" in page.text("#close-up")
