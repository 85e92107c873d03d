"""The sightings in photos: each detection is placed, and those of one object are joined and cut out."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from openwater.console import with_progress_bar
from openwater.data.images import read_header
from openwater.errors import OpenwaterError
from openwater.sightings.close_ups import Frame, PictureFolder
from openwater.sightings.flight import Detection
from openwater.sightings.footage import NO_FOOTAGE, Footage
from openwater.sightings.groups import LONGEST_LOOK, Group, Located, latest_position
from openwater.sightings.photo_groups import PhotoDetection, group_photos
from openwater.sightings.positions import NoPosition, Pose, locate
from openwater.sightings.search import LABEL, PLACE, SCORE, Search, box_of, by_picture
from openwater.sightings.telemetry.lookup import Telemetry


def photo_groups(
    search: Search, footage: Footage, telemetry: Telemetry, pictures: PictureFolder
) -> list[Group]:
    names, located = [], []
    for name, place in _located_detections(search, footage, telemetry):
        names.append(name)
        located.append(place)
    detections = [detection for _, detection in located]
    members = group_photos(
        [
            PhotoDetection(one.file_name, name, place)
            for name, (place, one) in zip(names, located, strict=True)
        ]
    )
    in_photo, best_in_photo = defaultdict(list), defaultdict(list)
    for number, indices in enumerate(members):
        for one in map(detections.__getitem__, indices):
            in_photo[one.file_name, one.page].append((number, one.box, True))
        best = max(map(detections.__getitem__, indices), key=lambda one: one.score)
        best_in_photo[best.file_name, best.page].append((number, best))

    groups = []
    for photo, bests in with_progress_bar(best_in_photo.items(), len(best_in_photo), "Photos"):
        image, is_annotated = footage.read_photo(*photo)
        frame = None if image is None else Frame(image, is_annotated)
        for number, best in bests:
            indices = members[number]
            group = Group(
                key=("", number),
                category_name=names[indices[0]],
                frames=len(indices),
                score_seconds=LONGEST_LOOK * sum(detections[index].score for index in indices),
                first=detections[indices[0]],
                best=best,
                last=detections[indices[-1]],
                located=latest_position(located[index] for index in reversed(indices)),
                pictures=pictures.write(frame.close_up(best.box)) if frame else None,
                neighbours=in_photo[photo] if frame else [],
            )
            groups.append(group)
        del image, frame  # a very large picture must be gone before the next is decoded
    return groups


def _located_detections(
    search: Search, footage: Footage, telemetry: Telemetry
) -> Iterator[tuple[str, Located]]:
    """Each with the name of its class."""
    for file in search.sources.files:
        if file.is_video or file.file_name not in search.detections:
            continue
        pose, size = _pose_and_size(file.file_name, footage, telemetry)
        for row in np.vstack([*by_picture(search.detections[file.file_name])]).tolist():
            page, (left, top, right, bottom) = int(row[PLACE]) or None, box_of(row)
            own = NoPosition("Only the first page of a file has telemetry.") if page and page > 1 else pose
            time = own.time if isinstance(own, Pose) else None
            detection = Detection(
                file_name=file.file_name, page=page, time=time, box=box_of(row), score=row[SCORE]
            )
            position = locate(own, ((left + right) / 2, (top + bottom) / 2), size)
            yield search.classes[int(row[LABEL])], (position, detection)


def _pose_and_size(
    name: str, footage: Footage, telemetry: Telemetry
) -> tuple[Pose | NoPosition, tuple[int, int]]:
    if not (path := footage.originals.get(name)):
        return NO_FOOTAGE, (0, 0)
    try:
        width, height, _ = read_header(path)
    except OpenwaterError as error:
        return NoPosition(str(error)), (0, 0)
    if not footage.search.detections[name][:, PLACE].any():  # pages may differ in size
        footage.check_size(name, (width, height))
    return telemetry.pose(path, (width, height)), (width, height)
