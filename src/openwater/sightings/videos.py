"""One pass through a video, which tracks its detections and keeps each track's best close-up."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from openwater.console import with_progress_bar
from openwater.errors import OpenwaterError
from openwater.sightings.camera_motion import IDENTITY, MotionMeter, Size
from openwater.sightings.close_ups import CloseUp, Frame, PictureFolder
from openwater.sightings.flight import Box, Detection
from openwater.sightings.footage import Recording
from openwater.sightings.groups import LONGEST_LOOK, Group, Located, latest_position
from openwater.sightings.positions import NoPosition, Pose, locate
from openwater.sightings.search import BOX, LABEL, PLACE, SCORE, SECONDS, Search, box_of, by_picture
from openwater.sightings.tracker import Tracker

LOOK_AHEAD = 1.0  # seconds. What is found so soon after a close-up may be in it undetected
WAYPOINT_SECONDS = 0.5
MOST_IN_A_FRAME = 2000
SMALLEST_FRAME = (640, 360)  # where the footage is gone, a frame is as large as its boxes show

Row = list[float]  # one detection, with the columns of `search`
PoseAt = Callable[[Size, int, float], Pose | NoPosition]  # of the size, the frame and the seconds


@dataclass
class _Scene:
    """A frame that holds some track's best detection, and where all tracks were in it."""

    seconds: float
    detected: list[tuple[int, Box, bool]]
    missed: list[int]
    missed_boxes: np.ndarray
    known: int  # how many tracks had begun
    since: np.ndarray = field(default_factory=IDENTITY.copy)  # how the sea has moved


@dataclass
class _Track:
    first: Row
    best: Row
    last: Row
    waypoints: list[Row]  # to go back through, if the last detection has no position
    frames: int = 0
    scores: float = 0.0
    close_up: CloseUp | None = None
    scene: _Scene | None = None


class VideoPass:
    def __init__(
        self,
        search: Search,
        name: str,
        recording: Recording | None,
        pose_at: PoseAt,
        pictures: PictureFolder,
        max_gap: float,
    ) -> None:
        self.search, self.name, self.rows = search, name, search.detections[name]
        if (most := np.unique(self.rows[:, PLACE], return_counts=True)[1].max()) > MOST_IN_A_FRAME:
            raise OpenwaterError(
                f"A frame of {name} has {most:,} detections, and the limit is {MOST_IN_A_FRAME:,}. "
                "Predict with a higher threshold."
            )
        self.recording, self.pose_at, self.pictures = recording, pose_at, pictures
        width, height = np.maximum(self.rows[:, BOX][:, 2:].max(0), SMALLEST_FRAME)
        self.size = recording.size if recording else (int(width), int(height))
        interval = search.frame_interval(name)
        self.interval = min(interval, LONGEST_LOOK)
        self.tracker, self.meter = Tracker(self.size, max_gap, interval), MotionMeter()
        self.tracks: dict[int, _Track] = {}
        self.recent_scenes: list[_Scene] = []
        self.groups: list[Group] = []
        self.tidied_at = -np.inf

    def run(self) -> list[Group]:
        for number, seconds, rows, is_read in self._frames():
            if len(rows) and self._glance(seconds, rows):
                continue
            if len(rows) or self.tracker.wants_motion(seconds, has_detections=False):
                self._update(number, seconds, rows, is_read)
        self._finish_scenes(np.inf)
        self._close(list(self.tracks))
        return self.groups

    def _frames(self) -> Iterator[tuple[int, float, np.ndarray, bool]]:
        """Each frame up to the last detection: its number, seconds and rows, and whether it can be read."""
        pictures = by_picture(self.rows)
        rows = next(pictures, None)
        if self.recording:
            with closing(self.recording.frames()) as frames:
                for number, seconds in with_progress_bar(frames, int(self.rows[-1, PLACE]) + 1, self.name):
                    while rows is not None and rows[0, PLACE] <= number:
                        yield int(rows[0, PLACE]), rows[0, SECONDS], rows, rows[0, PLACE] == number
                        rows = next(pictures, None)
                    if rows is None:
                        return
                    if self.tracker.seconds < seconds < rows[0, SECONDS]:
                        yield number, seconds, rows[:0], True
        while rows is not None:
            yield int(rows[0, PLACE]), rows[0, SECONDS], rows, False
            rows = next(pictures, None)

    def _glance(self, seconds: float, rows: np.ndarray) -> bool:
        """Whether the frame could be added without an update, which a new close-up needs."""
        if (numbers := self.tracker.glance(seconds, rows[:, BOX], rows[:, LABEL])) is None:
            return False
        found = list(zip(numbers, rows.tolist(), strict=True))
        if any(row[SCORE] > self.tracks[number].best[SCORE] for number, row in found):
            return False
        for number, row in found:
            self._add(number, row)
        return True

    def _update(self, number: int, seconds: float, rows: np.ndarray, is_read: bool) -> None:
        is_measured = self.tracker.wants_motion(seconds, len(rows) > 0)
        frame = self._read_frame() if is_read and is_measured else None
        motion = None
        if is_measured:
            pose = self.pose_at(self.size, number, seconds)
            motion = self.meter.measure(self.size, frame.image if frame else None, pose)
        self._finish_scenes(seconds)
        numbers = self.tracker.update(seconds, rows[:, BOX], rows[:, LABEL], is_measured, motion)
        for scene in self.recent_scenes:
            scene.since = self.tracker.camera.step @ scene.since
        found = dict(zip(numbers, rows.tolist(), strict=True))
        if bettered := [track for number, row in found.items() if (track := self._add(number, row))]:
            frame = frame or (self._read_frame() if is_read else None)
            scene = self._note_scene(seconds, found, with_missed=frame is not None)
            for track in bettered:
                track.scene, track.close_up = scene, frame.close_up(box_of(track.best)) if frame else None
        if seconds - self.tidied_at >= LOOK_AHEAD:
            self.tidied_at = seconds
            ended = self.tracks.keys() - self.tracker.open_tracks()
            self._close(
                [one for one in sorted(ended) if seconds - self.tracks[one].best[SECONDS] > LOOK_AHEAD]
            )

    def _read_frame(self) -> Frame | None:
        assert self.recording
        image = self.recording.image()
        return None if image is None else Frame(image, self.recording.is_annotated)

    def _add(self, number: int, row: Row) -> _Track | None:
        """Returns the track if this is its best detection so far."""
        if not (track := self.tracks.get(number)):
            track = self.tracks[number] = _Track(row, row, row, [row])
        track.last, track.frames, track.scores = row, track.frames + 1, track.scores + row[SCORE]
        if row[SECONDS] - track.waypoints[-1][SECONDS] >= WAYPOINT_SECONDS:
            track.waypoints.append(row)
        if row[SCORE] > track.best[SCORE]:
            track.best = row
        return track if track.best is row else None

    def _note_scene(self, seconds: float, found: dict[int, Row], with_missed: bool) -> _Scene:
        detected = [(number, box_of(row), True) for number, row in found.items()]
        scene = _Scene(seconds, detected, [], np.empty((0, 4)), self.tracker.count)
        if with_missed:
            self._add_missed(scene, lambda number: number not in found)
            self.recent_scenes.append(scene)
        return scene

    def _finish_scenes(self, seconds: float) -> None:
        while self.recent_scenes and seconds - self.recent_scenes[0].seconds > LOOK_AHEAD:
            scene = self.recent_scenes.pop(0)
            if scene.known < self.tracker.count:
                self._add_missed(scene, scene.known.__le__)

    def _add_missed(self, scene: _Scene, is_missed: Callable[[int], bool]) -> None:
        numbers = self.tracker.open_tracks()
        chosen = [index for index, number in enumerate(numbers) if is_missed(number)]
        boxes = self.tracker.expected_boxes(np.linalg.pinv(scene.since))[chosen]
        scene.missed += [numbers[index] for index in chosen]
        scene.missed_boxes = np.vstack([scene.missed_boxes, boxes])

    def _close(self, numbers: list[int]) -> None:
        for number in numbers:
            track = self.tracks.pop(number)
            first, best, last = map(self._detection, (track.first, track.best, track.last))
            rows = [track.last, *reversed(track.waypoints)]
            group = Group(
                key=(self.name, number),
                category_name=self.search.classes[int(track.best[LABEL])],
                frames=track.frames,
                score_seconds=track.scores * (self.interval or LONGEST_LOOK),
                first=first,
                best=first if track.best is track.first else best,
                last=first if track.last is track.first else last,
                located=latest_position(map(self._locate, rows)),
                pictures=self.pictures.write(track.close_up) if track.close_up else None,
                neighbours=_neighbours(track),
            )
            self.groups.append(group)

    def _locate(self, row: Row) -> Located:
        left, top, right, bottom = row[BOX]
        pose = self.pose_at(self.size, int(row[PLACE]), row[SECONDS])
        return locate(pose, ((left + right) / 2, (top + bottom) / 2), self.size), self._detection(row)

    def _detection(self, row: Row) -> Detection:
        is_live = self.search.live_frames is not None
        return Detection(
            file_name=self.name,
            frame=int(row[PLACE]),
            seconds=None if is_live else row[SECONDS],
            time=datetime.fromtimestamp(row[SECONDS], UTC) if is_live else None,
            box=box_of(row),
            score=row[SCORE],
        )


def _neighbours(track: _Track) -> list[tuple[int, Box, bool]]:
    """All that were detected in its best frame, and those missed there that reach into its close-up."""
    assert track.scene
    if not track.close_up:
        return []
    boxes, region = track.scene.missed_boxes, track.close_up.region
    is_near = ((boxes[:, :2] < region[2:]) & (boxes[:, 2:] > region[:2])).all(1)
    missed = [
        (track.scene.missed[index], tuple(boxes[index].round(1).tolist()), False)
        for index in np.flatnonzero(is_near)
    ]
    return track.scene.detected + missed
