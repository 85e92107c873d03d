"""Sightings as CSV, GeoJSON and KML.

Each file is a head, an entry for each sighting, and a tail. The review page is given those same pieces, and
only joins the entries of the confirmed sightings, so what it saves cannot differ from the files.
"""

import csv
import html
import io
import json
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple
from xml.sax.saxutils import escape

from openwater.files import spreadsheet_value
from openwater.sightings import wording
from openwater.sightings.flight import Flight, Sighting
from openwater.sightings.positions import NoPosition, Position, PositionKind

Value = str | int | float | None


class Row(NamedTuple):
    """A CSV file's columns, and a GeoJSON feature's properties."""

    number: int
    category_name: str
    score: float
    frames: int
    position_of: str  # object, drone or none
    latitude: float | None  # of the object alone, so that no program plots the drone in its place
    longitude: float | None
    radius_m: int | None
    drone_latitude: float | None
    drone_longitude: float | None
    position_time: str | None
    position_file: str | None
    position_seconds: float | None
    position_note: str
    file_name: str
    page: int | None
    frame: int | None
    seconds: float | None
    first_file: str
    first_seconds: float | None
    first_time: str | None
    last_file: str
    last_seconds: float | None
    last_time: str | None
    close_up: str | None


class MapFile(NamedTuple):
    head: str
    entries: list[str]  # one for each sighting, by rank
    separator: str
    tail: str

    @property
    def text(self) -> str:
        return self.head + self.separator.join(self.entries) + self.tail


def map_files(flight: Flight) -> dict[str, MapFile]:
    """By suffix."""
    rows = [_row(sighting) for sighting in flight.sightings]
    return {"kml": _kml(flight), "geojson": _geojson(flight, rows), "csv": _csv(rows)}


def _row(sighting: Sighting) -> Row:
    position, first, best, last = sighting.position, sighting.first, sighting.best, sighting.last
    known = position if isinstance(position, Position) else None
    own = known if known and known.kind is PositionKind.OBJECT else None
    latitude, longitude = _rounded(own)
    drone_latitude, drone_longitude = _rounded(None if own else known)
    return Row(
        number=sighting.number,
        category_name=wording.printable(sighting.category_name),
        score=round(sighting.score, 3),
        frames=sighting.frames,
        position_of=known.kind.value if known else "none",
        latitude=latitude,
        longitude=longitude,
        radius_m=wording.whole_metres(own.radius) if own else None,
        drone_latitude=drone_latitude,
        drone_longitude=drone_longitude,
        position_time=_iso(wording.position_time(sighting)),
        position_file=wording.printable(sighting.located.file_name) if known else None,
        position_seconds=sighting.located.seconds if known else None,
        position_note=wording.position_note(position),
        file_name=wording.printable(best.file_name),
        page=best.page,
        frame=best.frame,
        seconds=best.seconds,
        first_file=wording.printable(first.file_name),
        first_seconds=first.seconds,
        first_time=_iso(first.time),
        last_file=wording.printable(last.file_name),
        last_seconds=last.seconds,
        last_time=_iso(last.time),
        close_up=sighting.pictures.close_up if sighting.pictures else None,
    )


def _rounded(position: Position | None) -> tuple[float, float] | tuple[None, None]:
    if position is None:
        return None, None
    return round(position.latitude, wording.DECIMALS), round(position.longitude, wording.DECIMALS)


def _iso(time: datetime | None) -> str | None:
    return time.isoformat(timespec="seconds") if time else None


def _csv(rows: list[Row]) -> MapFile:
    def line(values: Iterable[Value]) -> str:
        text = io.StringIO()
        # All text is quoted, since a spreadsheet may also split at a semicolon, and run what follows it.
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerow(map(spreadsheet_value, values))
        return text.getvalue()

    # Without the byte-order mark, Excel garbles accents.
    return MapFile("\ufeff" + ",".join(Row._fields) + "\r\n", [line(row) for row in rows], "", "")


def _geojson(flight: Flight, rows: list[Row]) -> MapFile:
    def dump(value: object) -> str:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)

    def feature(sighting: Sighting, row: Row) -> str:
        point = {"type": "Point", "coordinates": [row.longitude, row.latitude]}
        geometry = None if row.latitude is None else point
        properties = {"title": _label(sighting)} | row._asdict()  # CalTopo labels a marker with its title
        return dump({"type": "Feature", "id": row.number, "geometry": geometry, "properties": properties})

    head = f'{{"type": "FeatureCollection", "notices": {dump(wording.notices(flight))}, "features": [\n'
    return MapFile(head, list(map(feature, flight.sightings, rows)), ",\n", "\n]}\n")


def _label(sighting: Sighting) -> str:
    """A map may show nothing else of a sighting, so this says what its point is."""
    position, title = sighting.position, wording.title(sighting)
    if isinstance(position, NoPosition):
        return f"{title} (no position)"
    if position.kind is PositionKind.DRONE:
        return f"{wording.DRONE_LABEL}: {title}"
    return f"{title} ±{wording.whole_metres(position.radius)} m"


def _kml(flight: Flight) -> MapFile:
    # A balloon is HTML, and by default takes in the name as it stands.
    balloon = "<BalloonStyle><text>$[description]</text></BalloonStyle>"
    small_and_grey = "<IconStyle><color>ff808080</color><scale>0.7</scale></IconStyle>"
    head = (
        '<?xml version="1.0" encoding="UTF-8"?>\n<kml xmlns="http://www.opengis.net/kml/2.2">\n<Document>\n'
        f"<name>{escape(wording.printable(flight.name))}</name>\n"
        f"{_kml_description(wording.notices(flight))}\n<styleUrl>#sighting</styleUrl>\n"
        f'<Style id="sighting">{balloon}</Style>\n'
        f'<Style id="drone">{small_and_grey}{balloon}</Style>\n'
    )
    return MapFile(head, [_placemark(sighting) for sighting in flight.sightings], "", "</Document>\n</kml>\n")


def _placemark(sighting: Sighting) -> str:
    """It has no TimeStamp, since Google Earth would then hide it whenever its time slider is elsewhere."""
    position, point, style = sighting.position, "", "sighting"
    lines = [f"{wording.title(sighting)}: {wording.strength(sighting)}", wording.position_heading(position)]
    if isinstance(position, Position):
        lines += [wording.decimal_degrees(position), wording.degrees_and_minutes(position)]
        coordinates = f"{position.longitude:.{wording.DECIMALS}f},{position.latitude:.{wording.DECIMALS}f}"
        point = f"<Point><coordinates>{coordinates}</coordinates></Point>"
        style = "drone" if position.kind is PositionKind.DRONE else style
    lines += [wording.position_moment(sighting), wording.position_note(position)]
    lines += [f"{name}: {fact}" for name, fact in wording.facts(sighting).items()]
    return (
        f"<Placemark><name>{escape(_label(sighting))}</name>{_kml_description(lines)}"
        f"<styleUrl>#{style}</styleUrl>{point}</Placemark>\n"
    )


def _kml_description(lines: list[str]) -> str:
    """Escaped twice, since it is HTML inside XML."""
    markup = "<br/>".join(html.escape(line, quote=False) for line in lines if line)
    return f"<description>{escape(markup)}</description>"
