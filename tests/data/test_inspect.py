"""`openwater inspect`."""

import json
from html.parser import HTMLParser

import numpy as np
import pytest
from label_files import SCENE, edit, label_file, save, snapshot, write

from openwater.cli.main import main
from openwater.inspection.box_shapes import count_shapes
from openwater.inspection.reach import Objects, advice, choices, unreachable


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def inspect(root, output, *keys):
    status = main(["inspect", f"data.root={root}", f"output={output}", *keys])
    return status, json.loads((output / "result.json").read_bytes()), Page(output / "report.html")


@pytest.mark.parametrize("levels", [(3, 4, 5), (2, 3, 4), (4,)])
def test_reach_agrees_with_testing_every_anchor(levels):
    random = np.random.default_rng(0)
    corners = random.integers(0, 90, (500, 2)) / 2  # halves, so that edges often touch anchors
    boxes = np.hstack([corners, corners + random.integers(1, 36, (500, 2)) / 2])
    points = np.array(
        [(x, y) for s in 2 ** np.array(levels) for x in range(s // 2, 64, s) for y in range(s // 2, 64, s)]
    )
    inside = ((boxes[:, None, :2] < points) & (points < boxes[:, None, 2:])).all(axis=2).any(axis=1)
    assert 0 < inside.mean() < 1
    assert unreachable(boxes, levels).tolist() == (~inside).tolist()


@pytest.mark.parametrize(
    ("side", "expected"),
    [(100, "suit the data"), (26, "image_size=640 model.levels=[2,3,4] leaves 0.0%"), (3, "min_side=16")],
)
def test_advice_follows_the_objects_size(side, expected):
    corners = np.random.default_rng(0).uniform(0, 2000, (300, 2))
    objects = Objects(
        np.hstack([corners, corners + side]), np.zeros(300, int), np.tile([3840, 2160], (300, 1))
    )
    assert expected in " ".join(advice(objects, choices(objects, 640, (3, 4, 5)), 640, (3, 4, 5)))


def test_the_summary_the_result_and_the_page(tmp_path, capsys):
    extra = [("swimmer", 13, 13, 15, 15), ("swimmer", 90, 1, 99, 9), ("swimmer", 5, 5, 5, 5)]
    root = save("voc", tmp_path / "data", SCENE | {"train": SCENE["train"] | {"c": extra}})
    write(root / "images/val/d.jpg", (root / "images/train/a.jpg").read_bytes())
    before = snapshot(root)
    status, result, page = inspect(root, tmp_path / "out", "image_size=96")
    assert status == 0
    assert result["splits"]["train"]["per_class"] == {"boat": 1, "buoy": 1, "swimmer": 3}
    assert result["sizes"]["unreachable"] == 1 / 5
    assert result["sizes"]["per_class"]["boat"]["median"] == pytest.approx((40 * 22) ** 0.5)
    assert result["som"] == {"som_balanced": {"boat": 1, "buoy": 1, "swimmer": 3}}  # none is small at 640
    assert [(repair["image"], repair["place"]) for repair in result["repairs"]] == [
        ("c.jpg", "line 5"),
        ("c.jpg", "line 6"),
    ]
    for text in ("clipped to the image", "dropped: no area", "train/a.jpg = val/d.jpg", *result["advice"]):
        assert text in page.text
    assert page.tags.count("image") == 3 + 3
    assert capsys.readouterr().out.strip().endswith(result["advice"][-1])
    assert snapshot(root) == before


def test_users_text_stays_text(tmp_path):
    root = save("voc", tmp_path / "<b>data", {"train": {'"><b>x': [("<b>boat</b>", 1, 1, 99, 20)]}})
    _, _, page = inspect(root, tmp_path / "out")
    assert "b" not in page.tags
    assert "<b>boat</b>" in page.text


def test_images_that_would_stop_training_fail_it_and_are_all_listed(tmp_path, capsys):
    root = save("voc", tmp_path / "data")
    edit(label_file("voc", root), "<width>96", "<width>97")
    write(root / "images/val/d.jpg", (root / "images/val/d.jpg").read_bytes()[:-1000])
    status, result, page = inspect(root, tmp_path / "out")
    assert (status, result["status"], len(result["problems"])) == (1, "failed", 2)
    for shown in (page.text, capsys.readouterr().err):
        assert "says 97×64" in shown
        assert "d.jpg: it is damaged" in shown


def test_a_set_with_no_objects(tmp_path):
    status, result, _ = inspect(save("coco", tmp_path / "data", {"val": {"a": []}}), tmp_path / "out")
    assert (status, result["splits"]["val"]["empty_images"], result["sizes"]) == (0, 1, None)


def test_nothing_is_written_among_the_data(tmp_path):
    assert main(["inspect", f"data.root={save('coco', tmp_path)}", f"output={tmp_path / 'out'}"]) == 1
    assert not (tmp_path / "out").exists()


def test_som_totals_on_the_official_labels(official_val, tmp_path):
    status, result, _ = inspect(official_val, tmp_path)
    assert (status, result["som"]["som"]["jetski"], result["som"]["som"]["buoy"]) == (0, 2189, 8960)


def test_box_shapes_are_counted_as_shares_of_their_own_image():
    boxes = np.array([[0, 0, 12, 330], [50, 50, 56, 116], [0, 0, 500, 200.0]])
    counts, edges = count_shapes(
        Objects(boxes, np.zeros(3, int), np.array([[1000, 1000], [500, 200], [500, 200]]))
    )
    width, height = np.searchsorted(edges, [1.2, 33]) - 1
    assert (counts[width, height], counts[-1, -1], counts.sum()) == (2, 1, 3)


def test_the_plot_of_box_shapes_is_on_the_page_and_never_stale(tmp_path):
    _, _, page = inspect(save("voc", tmp_path / "data"), tmp_path / "out", "samples=0")
    assert page.tags.count("img") == 1
    assert b"/MediaBox [ 0 0 234 " in (tmp_path / "out" / "box_shapes.pdf").read_bytes()  # 3.25 inches
    inspect(save("coco", tmp_path / "empty", {"val": {"a": []}}), tmp_path / "out")
    assert not (tmp_path / "out" / "box_shapes.pdf").exists()
