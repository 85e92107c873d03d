"""The pose of any searched photo or frame: finding its telemetry, and completing it with the user's keys."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path, PurePosixPath

from openwater.errors import OpenwaterError
from openwater.inference.sources import PICTURE_SUFFIXES
from openwater.sightings.positions import NoPosition, Pose
from openwater.sightings.telemetry.dji_srt import CoordinateOrder, read_srt
from openwater.sightings.telemetry.exif import Photo, read_photo
from openwater.sightings.telemetry.pose_table import read_pose_table
from openwater.sightings.telemetry.readings import Log, Reading, TelemetryFile, clock_seconds, mistimed
from openwater.sightings.telemetry.seadronessee import annotations_of, read_seadronessee

TAKEOFF_NOISE = 3.0  # metres: a beach, a jetty or a boat's deck
CAMERA_CLOCK_NOISE = 0.5  # seconds
FILM_DIAGONAL = math.hypot(36, 24)
WIDESCREEN_FILM_WIDTH = 35.3  # 16:9 is cut from a 4:3 sensor, 34.6 mm wide as film, or a 3:2 one, 36 mm wide


@dataclass(frozen=True)
class TelemetryOptions:
    file: Path | None = None
    takeoff_height: float | None = None
    field_of_view: float | None = None
    coordinate_order: CoordinateOrder | None = None


class Telemetry:
    """Only a fault in `options.file` is an error. Any other becomes the reason for having no position."""

    def __init__(self, options: TelemetryOptions, sources: Sequence[Path] = ()) -> None:
        self.options = options
        self._photos: dict[Path, Reading | NoPosition] = {}
        self._videos: dict[Path, Log | NoPosition] = {}
        self._annotations: dict[Path, TelemetryFile] = {}
        self._named = self._read(options.file) if options.file else TelemetryFile()
        self._named_photos: dict[Path, Reading | NoPosition] = {}
        if options.file and sources:
            self._assign(options.file, sources)

    def pose(
        self, path: Path, size: tuple[int, int], seconds: float | None = None, frame: int | None = None
    ) -> Pose | NoPosition:
        """Of a photo, or of a video's frame if `seconds` is given. `size` is its width and height."""
        if seconds is None:
            return self._complete(self._photo(path), size)
        log = self._video(path)
        return self._complete(log.at(seconds, frame) if isinstance(log, Log) else log, size)

    def pose_at(self, time: datetime) -> Pose | NoPosition:
        """Of a live source's frame."""
        return self._complete(
            self._by_clock(time), (16, 9)
        )  # a table has no focal length, which needs the size

    def flight_track(self, path: Path, is_video: bool) -> list[tuple[float, float]]:
        found = self._video(path) if is_video else self._photo(path)
        if isinstance(found, NoPosition):
            return []
        return found.track() if isinstance(found, Log) else [(found.pose.latitude, found.pose.longitude)]

    def _read(self, file: Path) -> TelemetryFile:
        if file.suffix.lower() == ".srt":
            return TelemetryFile(videos={"": read_srt(file, self.options.coordinate_order)})
        return read_seadronessee(file) if file.suffix.lower() == ".json" else read_pose_table(file)

    def _assign(self, file: Path, sources: Sequence[Path]) -> None:
        """Shares out the file that the user named. Sources that it leaves out keep their own telemetry."""
        named = self._named
        photos = {path for path in sources if path.suffix.lower() in PICTURE_SUFFIXES}
        videos = sorted(set(sources) - photos)
        for path, name in _match_names(named.photos, photos, file).items():
            self._named_photos[path] = name if isinstance(name, NoPosition) else named.photos[name]
        for path, name in _match_names(filter(None, named.videos), videos, file).items():
            self._videos[path] = name if isinstance(name, NoPosition) else named.videos[name]
        if "" in named.videos and videos:
            owners = videos if len(videos) == 1 else [path for path in videos if path.stem == file.stem]
            if len(owners) != 1:
                raise OpenwaterError(
                    f"{file} does not say which of the {len(videos)} videos it belongs to. Put each video's "
                    "telemetry beside it under the same name, or give a CSV a column `file_name`."
                )
            self._videos.setdefault(owners[0], named.videos[""])
        if not (self._named_photos or self._videos or (named.clock and photos)):
            raise OpenwaterError(
                f"{file} has telemetry for none of the searched files. A video needs a column `seconds` or "
                "`frame`, counted from its start, and photos need `file_name` or a date and `time`."
            )

    def _photo(self, path: Path) -> Reading | NoPosition:
        if path not in self._photos:
            try:
                photo = read_photo(path)
            except OpenwaterError as error:
                return NoPosition(str(error))
            found = self._find_reading(path, photo)
            self._photos[path] = photo.taken_from(found) if isinstance(found, Reading) else found
        return self._photos[path]

    def _find_reading(self, path: Path, photo: Photo) -> Reading | NoPosition:
        if named := self._named_photos.get(path):
            return named
        own = photo.own_reading()
        if not (log := self._named.clock):
            return own if isinstance(own, Reading) else self._annotated(path) or own
        undated = NoPosition(f"{path.name} has no time by which to find it in {log.name}.")
        if isinstance(found := self._by_clock(photo.time) if photo.time else undated, NoPosition):
            return own if isinstance(own, Reading) else found
        pose = found.pose.assuming(f"The camera's clock is taken to agree with {log.name}.")
        return mistimed(replace(found, pose=pose), CAMERA_CLOCK_NOISE)

    def _annotated(self, image: Path) -> Reading | NoPosition | None:
        file = annotations_of(image)
        if file not in self._annotations:
            try:
                self._annotations[file] = read_seadronessee(file)
            except OpenwaterError:  # most photos are not of that data set
                self._annotations[file] = TelemetryFile()
        return self._annotations[file].photos.get(image.name)

    def _by_clock(self, time: datetime) -> Reading | NoPosition:
        if not (log := self._named.clock):
            return NoPosition(
                "A live source needs a CSV with the date and time of each pose, as telemetry=FILE."
            )
        if self._named.clock_has_zone and not time.tzinfo:
            return NoPosition(
                f"The times in {log.name} have a zone, and the camera's do not. Write them as the camera's "
                "clock showed them, or name each photo in a column `file_name`."
            )
        return log.at(clock_seconds(time if self._named.clock_has_zone else time.replace(tzinfo=None)))

    def _video(self, path: Path) -> Log | NoPosition:
        if path not in self._videos:
            try:
                self._videos[path] = self._read_beside(path)
            except OpenwaterError as error:
                self._videos[path] = NoPosition(str(error))
        return self._videos[path]

    def _read_beside(self, video: Path) -> Log:
        beside = (video.with_suffix(suffix) for suffix in (".csv", ".CSV", ".SRT", ".srt"))
        if not (file := next((one for one in beside if one.is_file()), None)):
            raise OpenwaterError(f"There is no {video.stem}.SRT or {video.stem}.csv beside {video.name}.")
        logs = self._read(file).videos
        name = _match_names(filter(None, logs), [video], file).get(video, "")
        if not isinstance(name, str) or name not in logs:
            raise OpenwaterError(f"{file.name} has no rows with the `seconds` or `frame` of {video.name}.")
        return logs[name]

    def _complete(self, reading: Reading | NoPosition, size: tuple[int, int]) -> Pose | NoPosition:
        if isinstance(reading, NoPosition):
            return reading
        pose = self._with_field_of_view(reading, size)
        if pose.height is None or reading.is_above_water:
            return pose
        if self.options.takeoff_height is not None:
            return replace(pose, height=pose.height + self.options.takeoff_height)
        level = "Take-off is taken to be within 5 m of the water level. If not, give takeoff_height=METRES."
        return pose.widened(height=TAKEOFF_NOISE).assuming(level)

    def _with_field_of_view(self, reading: Reading, size: tuple[int, int]) -> Pose:
        pose, given, (width, height) = reading.pose, self.options.field_of_view, size
        # An upright video may come from a turned camera, or from the middle of a level one.
        has_lens = reading.focal_length is not None and width >= height
        if given and (pose.field_of_view or has_lens):
            pose = pose.assuming("field_of_view is not used, since the file gives its own.")
        if pose.field_of_view:
            return pose
        if reading.focal_length and has_lens:
            is_widescreen = width / height > 1.6
            film_width = WIDESCREEN_FILM_WIDTH if is_widescreen else FILM_DIAGONAL * width / math.hypot(*size)
            half_width = film_width / 2 / reading.focal_length
            # Some models' focal length may already hold the digital zoom, so the radius covers that too.
            pose = pose.widened(focal_length=math.log(reading.zoom) / 1.9)
        elif given:
            half_width = math.tan(math.radians(given) / 2)
        else:
            return pose
        return replace(pose, field_of_view=2 * math.degrees(math.atan(half_width / reading.zoom)))


def _match_names(names: Iterable[str], paths: Iterable[Path], file: Path) -> dict[Path, str | NoPosition]:
    """A name stands for the one path that ends with most of it, in any case, with or without its suffix."""
    by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for path in paths:
        for variant in {path, path.with_suffix("")}:
            for ending in _endings(variant.as_posix()):
                by_ending[ending].append(path)
    claims: dict[Path, dict[int, list[str | None]]] = defaultdict(lambda: defaultdict(list))
    for name in names:
        if found := next((ending for ending in _endings(name) if ending in by_ending), None):
            for path in by_ending[found]:
                claims[path][len(found)].append(name if len(by_ending[found]) == 1 else None)
    matches: dict[Path, str | NoPosition] = {}
    for path, by_length in claims.items():
        best, *rivals = by_length[max(by_length)]
        unclear = (
            f"{file.name} does not tell the files named {path.name} apart. Add their folders to its names."
        )
        matches[path] = best if best and not rivals else NoPosition(unclear)
    return matches


def _endings(name: str) -> list[tuple[str, ...]]:
    """Longest first."""
    parts = PurePosixPath(name.replace("\\", "/").casefold()).parts
    return [parts[start:] for start in range(len(parts))]
