"""sightings.csv, .geojson and .kml, as other programs read them."""

import csv
import json
from dataclasses import replace
from datetime import UTC, datetime
from html.parser import HTMLParser
from xml.etree import ElementTree

import pandas as pd
import pytest
from sightings.reviewed import AFLOAT, AWKWARD_NAMES, NOWHERE, OF_THE_DRONE, flight_of, sighting, written

from openwater.sightings import wording
from openwater.sightings.review_page import write_review

KML = {"": "http://www.opengis.net/kml/2.2"}


def features(folder):
    return json.loads((folder / "sightings.geojson").read_bytes())["features"]


def document(folder):
    return ElementTree.parse(folder / "sightings.kml").find("Document", KML)


def balloon(element):
    """The lines that a map shows of a description, which it reads as HTML."""
    lines, tags = [], set()
    parser = HTMLParser()
    parser.handle_data, parser.handle_starttag = lines.append, lambda tag, _: tags.add(tag)
    parser.feed(element.findtext("description", namespaces=KML))
    parser.close()
    assert tags <= {"br"}
    return lines


@pytest.fixture
def folder(tmp_path):
    three = sighting(1), sighting(2, OF_THE_DRONE), sighting(3, NOWHERE, pictures=None)
    return written(tmp_path, flight_of(*three, unsearched=("b.mp4 is damaged.",)))


def test_every_file_has_the_same_position_in_its_own_order(folder):
    row = pd.read_csv(folder / "sightings.csv").iloc[0]
    assert (row.number, row.latitude, row.longitude, row.radius_m) == (1, -33.856784, 151.215297, 12)
    assert (row.position_time, row.position_seconds, row.seconds) == ("2027-01-02T11:57:10", 62, 2)
    assert features(folder)[0]["geometry"] == {"type": "Point", "coordinates": [151.215297, -33.856784]}
    placemark = document(folder).find("Placemark", KML)
    assert placemark.findtext("Point/coordinates", namespaces=KML) == "151.215297,-33.856784"
    assert placemark.findtext("name", namespaces=KML) == "#1 swimmer ±12 m"
    assert "2027-01-02 11:57:10 by the camera’s clock, in a.mp4 at 1:02.0" in balloon(placemark)


def test_the_drones_position_is_never_given_as_the_objects(folder):
    row = pd.read_csv(folder / "sightings.csv").iloc[1]
    assert row[["latitude", "longitude", "radius_m"]].isna().all()
    assert (row.position_of, row.drone_latitude, row.drone_longitude) == ("drone", -33.857, 151.216)
    feature = features(folder)[1]
    assert (feature["geometry"], feature["properties"]["drone_latitude"]) == (None, -33.857)
    name = document(folder).findall("Placemark", KML)[1].findtext("name", namespaces=KML)
    assert name == "Drone's position, not the object's: #2 swimmer"


def test_a_sighting_without_a_position_is_listed_with_the_reason(folder):
    row = pd.read_csv(folder / "sightings.csv").iloc[2]
    assert (row.position_of, row.position_note) == ("none", NOWHERE.reason)
    assert row.filter(regex="itude").isna().all()
    assert features(folder)[2]["geometry"] is None
    placemark = document(folder).findall("Placemark", KML)[2]
    assert placemark.find("Point", KML) is None
    assert NOWHERE.reason in balloon(placemark)


def test_the_maps_say_what_was_not_searched(folder):
    for notices in (
        balloon(document(folder)),
        json.loads((folder / "sightings.geojson").read_bytes())["notices"],
    ):
        assert notices[0].startswith("No sighting does not mean that nobody is there.")
        assert notices[1:] == ["Not everything was searched.", "b.mp4 is damaged."]


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_names_stay_text(tmp_path, name):
    one = sighting(1, replace(AFLOAT, note=name), name=name, file_name=name)
    written(tmp_path, flight_of(one, name=name, notes=(name,)))
    assert features(tmp_path)[0]["properties"]["category_name"] == name
    placemark = document(tmp_path).find("Placemark", KML)
    assert placemark.findtext("name", namespaces=KML) == f"#1 {name} ±12 m"
    assert name in balloon(placemark)
    assert name in balloon(document(tmp_path))
    with (tmp_path / "sightings.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["category_name"].removeprefix("'") == row["first_file"].removeprefix("'") == name
    assert [text for text in row.values() if text.startswith(("=", "+", "-", "@"))] == ["-33.856784"]


def test_characters_that_xml_cannot_hold_are_replaced(tmp_path):
    write_review(flight_of(sighting(1, file_name="a\x07\udce9\n.mp4", pictures=None)), tmp_path)
    assert "Close-up: a���.mp4 at 0:02.0, frame 60" in balloon(document(tmp_path).find("Placemark", KML))


def test_a_flight_without_sightings_gives_valid_empty_files(tmp_path):
    written(tmp_path, flight_of())
    assert pd.read_csv(tmp_path / "sightings.csv").empty
    assert features(tmp_path) == document(tmp_path).findall("Placemark", KML) == []


@pytest.mark.parametrize(
    ("latitude", "longitude", "expected"),
    [
        (46.8426, -91.99456, "46° 50.556' N, 091° 59.674' W"),
        (-0.0125, 8.1, "00° 00.750' S, 008° 06.000' E"),
        (59.9999999, -179.9999999, "60° 00.000' N, 180° 00.000' W"),
    ],
)
def test_degrees_and_minutes(latitude, longitude, expected):
    assert wording.degrees_and_minutes(replace(AFLOAT, latitude=latitude, longitude=longitude)) == expected


def test_a_single_live_frame_says_when_it_was_seen():
    one = sighting(1)
    best = replace(one.best, frame=412, seconds=None, time=datetime(2026, 7, 1, 11, 57, 10, tzinfo=UTC))
    facts = wording.facts(replace(one, frames=1, best=best))
    assert facts == {"Close-up": f"{best.file_name}, frame 412", "Seen": "2026-07-01 11:57:10 UTC"}
