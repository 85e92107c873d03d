"""review.html: one file that holds its pictures, its script and the pieces of the map files."""

import base64
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from openwater.files import atomic_writer, write_file
from openwater.outputs import FORMAT
from openwater.sightings import wording
from openwater.sightings.decisions import grouping_id, read_picture
from openwater.sightings.flight import Flight, Sighting
from openwater.sightings.map_files import MapFile, map_files
from openwater.sightings.positions import Position, PositionKind, metres_from

PAGE = "review.html"
REVIEW_FILES = ("sightings.csv", "sightings.geojson", "sightings.kml", PAGE)
MOST_PICTURE_BYTES = 200_000_000  # a browser holds all of the page in memory

Coordinates = tuple[float, float]  # latitude and longitude


def write_review(flight: Flight, folder: Path) -> None:
    """Writes `REVIEW_FILES` into the folder that holds the flight's pictures."""
    files = map_files(flight)
    for suffix, file in files.items():
        write_file(folder / f"sightings.{suffix}", file.text)
    _write_page(flight, folder, files)


def _write_page(flight: Flight, folder: Path, files: dict[str, MapFile]) -> None:
    pictures, left_out = _choose_pictures(flight, folder)
    notes = list(flight.notes)
    if left_out:
        notes.append(
            f"This page has no room for {left_out:,} pictures of the lowest ranks. "
            "It names each one's file, which is in the page's folder."
        )
    origin = _origin(flight)
    data = {
        "format": FORMAT,
        "flight": wording.printable(flight.name),
        "grouping": grouping_id(flight, folder),
        "sightings": [_shown(sighting, origin) for sighting in flight.sightings],
        "paths": [_plotted_path(path.points, origin) for path in flight.paths],
        "files": {suffix: file._asdict() for suffix, file in files.items()},
    }
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"count": "{:,}".format, "printable": wording.printable}
    pieces = environment.get_template("review.html.jinja").generate(
        flight=flight, notes=notes, wording=wording, data=data, pictures=_encoded(pictures, folder)
    )
    with atomic_writer(folder / PAGE) as page:
        page.writelines(piece.encode() for piece in pieces)


def _choose_pictures(flight: Flight, folder: Path) -> tuple[list[str], int]:
    """Those that fit, by rank, and how many do not. Every close-up gets its room before any frame."""
    pairs = [(one.pictures.close_up, one.pictures.frame) for one in flight.sightings if one.pictures]
    wanted = dict.fromkeys(name for kind in zip(*pairs, strict=True) for name in kind)
    fitting, size = set(), 0
    for name in wanted:
        size += (folder / name).stat().st_size
        if size <= MOST_PICTURE_BYTES:
            fitting.add(name)
    by_rank = dict.fromkeys(name for pair in pairs for name in pair if name in fitting)
    return list(by_rank), len(wanted) - len(fitting)


def _encoded(names: list[str], folder: Path) -> Iterator[tuple[str, str]]:
    for name in names:
        yield name, base64.b64encode(read_picture(folder / name)).decode()


def _shown(sighting: Sighting, origin: Coordinates) -> dict[str, Any]:
    """All text is final, so that the script formats no number of a sighting."""
    position, pictures = sighting.position, sighting.pictures
    place: dict[str, Any] = {
        "kind": "none",
        "heading": wording.position_heading(position),
        "moment": wording.position_moment(sighting),
        "note": wording.position_note(position),
        "coordinates": [],
    }
    if isinstance(position, Position):
        place |= {
            "kind": position.kind.value,
            "coordinates": [wording.decimal_degrees(position), wording.degrees_and_minutes(position)],
            # Pasted into a message, the drone's position must still say what it is.
            "prefix": f"{wording.DRONE_LABEL}: " if position.kind is PositionKind.DRONE else "",
            "point": _plotted((position.latitude, position.longitude), origin),
            "radius": wording.whole_metres(position.radius),
        }
    return {
        "number": sighting.number,
        "title": wording.title(sighting),
        "strength": wording.strength(sighting),
        "facts": list(wording.facts(sighting).items()),
        "position": place,
        "box": sighting.best.box,
        "pictures": vars(pictures) if pictures else None,
        "neighbours": sorted((one.number, one.box) for one in sighting.neighbours if one.is_detected),
    }


def _origin(flight: Flight) -> Coordinates:
    """Of the plot: any place of the flight."""
    positions = (one.position for one in flight.sightings)
    places = [(one.latitude, one.longitude) for one in positions if isinstance(one, Position)]
    places += [path.points[0] for path in flight.paths if path.points]
    return places[0] if places else (0.0, 0.0)


def _plotted(point: Coordinates, origin: Coordinates) -> tuple[float, float]:
    east, north = metres_from(origin, point)
    return round(east, 1), round(north, 1)


def _plotted_path(points: tuple[Coordinates, ...], origin: Coordinates) -> list[tuple[float, float]]:
    """A point for each metre or so, since telemetry has one for every frame."""
    plotted = (_plotted(point, origin) for point in points)
    return [next(near) for _, near in groupby(plotted, lambda point: (point[0] // 1, point[1] // 1))]
