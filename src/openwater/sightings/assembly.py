"""From the folder that `predict` wrote to a flight's sightings, and all the files that show them."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from openwater.errors import OpenwaterError, suggest
from openwater.outputs import check_free, staged_output
from openwater.sightings.camera_motion import Size
from openwater.sightings.close_ups import PICTURES, PictureFolder
from openwater.sightings.flight import SIGHTINGS, DronePath, Flight, read_flight, write_flight
from openwater.sightings.footage import NO_FOOTAGE, Footage
from openwater.sightings.groups import PERSON_WORDS, Group, rank
from openwater.sightings.photos import photo_groups
from openwater.sightings.positions import NoPosition, Pose
from openwater.sightings.review_page import REVIEW_FILES, write_review
from openwater.sightings.search import Search, name_some, read_search
from openwater.sightings.telemetry.lookup import Telemetry, TelemetryOptions
from openwater.sightings.videos import VideoPass

WRITTEN = (SIGHTINGS, PICTURES, *REVIEW_FILES)


def write_sightings(
    predictions: Path,
    output: Path,
    *,
    source: Path | None,
    people: list[str] | None,
    max_gap: float,
    telemetry_options: TelemetryOptions,
) -> Flight:
    search = read_search(predictions)
    footage = Footage(search, source)
    _check_output(output, search, footage)
    person_classes = _person_classes(search.classes, people)
    telemetry = Telemetry(telemetry_options, list(footage.originals.values()))
    with staged_output(output) as stage:
        pictures = PictureFolder(stage)
        groups = photo_groups(search, footage, telemetry, pictures)
        for file in search.sources.files:
            if file.is_video and file.file_name in search.detections:
                groups += _video_groups(search, file.file_name, footage, telemetry, pictures, max_gap)
        notes = footage.notes() + _picture_notes(groups, footage)
        if groups and not person_classes and people is None:
            notes.append(
                "No class is known to be people, so none is ranked first. Name them as people=[NAME]."
            )
        flight = Flight(
            name=predictions.resolve().name,
            status=search.status,
            pictures=search.pictures,
            unsearched=tuple(search.unsearched()),
            notes=tuple(notes),
            paths=_drone_paths(search, footage, telemetry),
            sightings=rank(groups, person_classes),
        )
        del search, footage, groups  # an hour's detections, before the page takes its share of memory
        write_flight(flight, stage)
        write_review(flight, stage)
        shutil.rmtree(output / PICTURES, ignore_errors=True)
    return flight


def _check_output(output: Path, search: Search, footage: Footage) -> None:
    """Earlier sightings of the same search are replaced, unless they had footage that is now gone."""
    if any(output.resolve().is_relative_to(folder) for folder in footage.folders()):
        raise OpenwaterError(
            f"{output} is inside the source, where nothing is written. Choose another output=."
        )
    is_own = output.resolve() == search.folder.resolve()
    if not (output / SIGHTINGS).exists():
        if not is_own:
            check_free(output, WRITTEN)
        elif taken := [name for name in WRITTEN if (output / name).exists()]:
            raise OpenwaterError(f"{output} already has a {taken[0]}, which is kept. Choose another output=.")
        return
    earlier = read_flight(output)
    if not is_own and earlier.name != search.folder.resolve().name:
        raise OpenwaterError(
            f"{output} has the sightings of {earlier.name}, which are kept. Choose another output=."
        )
    had = {one.best.file_name for one in earlier.sightings if one.pictures and not one.pictures.is_annotated}
    if gone := [name for name in footage.missing if name in had]:
        raise OpenwaterError(
            f"The sightings in {output} are kept, since the footage for their close-ups and positions is no "
            f"longer found: {name_some(gone)}. Give its place as source=PATH, or choose another output=."
        )


def _person_classes(classes: list[str], people: list[str] | None) -> set[str]:
    if people is None:
        return set(filter(PERSON_WORDS.search, classes))
    folded = {name.casefold() for name in people}
    for name in people:
        if name.casefold() not in map(str.casefold, classes):
            raise OpenwaterError(
                f"people names {name}, which is no class of this search. {suggest(name, classes)}"
            )
    return {name for name in classes if name.casefold() in folded}


def _video_groups(
    search: Search, name: str, footage: Footage, telemetry: Telemetry, pictures: PictureFolder, max_gap: float
) -> list[Group]:
    recording = footage.open_video(name)

    def pose_at(size: Size, frame: int, seconds: float) -> Pose | NoPosition:
        if search.live_frames is not None:
            pose = telemetry.pose_at(datetime.fromtimestamp(seconds, UTC))
        else:
            path = footage.originals.get(name)
            pose = telemetry.pose(path, size, seconds, frame) if path else NO_FOOTAGE
        if isinstance(pose, Pose) and not recording:
            return replace(pose, unusable_view="Without the video, the size of its frames is unknown.")
        return pose

    return VideoPass(search, name, recording, pose_at, pictures, max_gap).run()


def _picture_notes(groups: list[Group], footage: Footage) -> list[str]:
    notes = []
    bare = {group.best.file_name for group in groups if not group.pictures}
    if unread := sorted(bare if footage.search.live_frames is not None else bare - set(footage.missing)):
        notes.append(
            f"Some sightings have no close-up, since their frames cannot be read: {name_some(unread)}."
        )
    return notes


def _drone_paths(search: Search, footage: Footage, telemetry: Telemetry) -> tuple[DronePath, ...]:
    paths: dict[str, list[tuple[float, float]]] = {}
    for file in search.searched_files():
        if path := footage.originals.get(file.file_name):
            points = paths.setdefault(file.file_name if file.is_video else "photos", [])
            points += telemetry.flight_track(path, file.is_video)
    return tuple(DronePath(name=name, points=tuple(points)) for name, points in paths.items() if points)
