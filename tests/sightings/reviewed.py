"""Flights as `openwater sightings` leaves them, and decisions as the page saves them."""

import json
from datetime import datetime

import numpy as np

from openwater.data.images import encode_image
from openwater.files import write_file
from openwater.sightings.decisions import grouping_id
from openwater.sightings.flight import Detection, DronePath, Flight, Pictures, Sighting, write_flight
from openwater.sightings.positions import NoPosition, Position, PositionKind
from openwater.sightings.review_page import write_review

FRAME_SIZE = (640, 360)
SEA, OBJECT = (20, 60, 120), (255, 40, 40)
AFLOAT = Position(-33.8567844, 151.2152967, 11.2, PositionKind.OBJECT, datetime(2027, 1, 2, 11, 57, 10))
OF_THE_DRONE = Position(-33.857, 151.216, 6.1, PositionKind.DRONE, note="The telemetry has no angles.")
NOWHERE = NoPosition("It was seen 2.0° below the horizon.")
# Each would run, or end its field, in one of the outputs.
AWKWARD_NAMES = [
    '=HYPERLINK("x","y")',
    "</script><img src=x onerror='document.title=1'><!--",
    '@a;=1+1,"b" & ]]> {{ 7*7 }} $[name] bouée 泳者',
]


def sighting(number, position=AFLOAT, *, name="swimmer", file_name="a.mp4", box=(300, 170, 312, 180), **rest):
    first, best, last = (
        Detection(file_name=file_name, frame=30 * seconds, seconds=seconds, box=box, score=0.75)
        for seconds in (number, number + 1, number + 61)
    )
    pictures = Pictures(
        close_up=f"close-ups/{number}.jpg",
        region=(194, 63, 418, 287),
        frame=f"frames/{number}.jpg",
        frame_size=FRAME_SIZE,
    )
    fields = {"number": number, "category_name": name, "is_person": True, "score": 0.75, "evidence": 1.0}
    fields |= {"frames": 40, "first": first, "best": best, "last": last, "located": last}
    return Sighting(**fields | {"position": position, "pictures": pictures, "neighbours": ()} | rest)


def flight_of(*sightings, **rest):
    path = DronePath(name="a.mp4", points=((-33.857, 151.214), (-33.857, 151.216)))
    fields = {"name": "bay", "status": "finished", "pictures": 900, "unsearched": (), "notes": ()}
    return Flight(**fields | {"paths": (path,), "sightings": sightings} | rest)


def painted_frame(one, sea):
    """Every other sighting in it is red."""
    frame = np.full((*one.pictures.frame_size[::-1], 3), sea, np.uint8)
    for other in one.neighbours:
        left, top, right, bottom = (max(round(edge), 0) for edge in other.box)
        frame[top:bottom, left:right] = OBJECT
    return frame


def written(folder, flight, sea=SEA):
    for one in flight.sightings:
        if one.pictures:
            frame, (left, top, right, bottom) = painted_frame(one, sea), one.pictures.region
            write_file(folder / one.pictures.frame, encode_image(frame))
            write_file(folder / one.pictures.close_up, encode_image(frame[top:bottom, left:right]))
    write_flight(flight, folder)
    write_review(flight, folder)
    return folder


def save_decisions(folder, flight, decisions):
    saved = {"format": 1, "flight": flight.name, "grouping": grouping_id(flight, folder)}
    write_file(folder / "decisions.json", json.dumps(saved | {"decisions": decisions}))
    return folder / "decisions.json"
