"""From files as drones and people write them to poses, or to the reason for having none."""

import json
import math
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, Base
from simulated_poses import metres_apart, seen_place, shifted, write_photo, write_srt

from openwater.errors import OpenwaterError
from openwater.sightings.positions import NoPosition, Pose, PositionKind, locate
from openwater.sightings.telemetry.lookup import Telemetry, TelemetryOptions

PHOTO, VIDEO = (400, 300), (1920, 1080)
CUE = (
    "2026-07-01 14:30:05.250\n[focal_len: 24.00] [dzoom_ratio: 1.00], [latitude: 54.500000] [longitude: "
    "-3.250000] [rel_alt: 60.000 abs_alt: 170.000] [gb_yaw: 30.0 gb_pitch: -50.0 gb_roll: 0.0] </font>"
)
TABLE = (
    "seconds,latitude,longitude,height,yaw,pitch,roll,field_of_view\n"
    "0,54.500001,-3.25,60,350,-50,0,70\n"
    "1,54.500101,-3.25,62,10,-40,0,70\n"
)


def photo_pose(path, **options):
    return Telemetry(TelemetryOptions(**options), [path]).pose(path, PHOTO)


def video_pose(file, seconds=0.5, size=VIDEO, **options):
    video = file.with_suffix(".MP4")
    return Telemetry(TelemetryOptions(**options), [video]).pose(video, size, seconds, round(30 * seconds))


def values(pose):
    return pose.latitude, pose.longitude, pose.height, pose.yaw, pose.pitch, pose.roll


def half_width(pose):
    return math.tan(math.radians(pose.field_of_view / 2))


@pytest.fixture
def srt(tmp_path):
    return lambda *cues, **keys: write_srt(tmp_path / "clip.SRT", cues, **keys)


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "clip.csv").write_bytes(text.encode())
        return tmp_path / "clip.csv"

    return write


class TestPhotos:
    def test_a_dji_photo_gives_the_whole_pose(self, tmp_path):
        tags = {Base.OffsetTimeOriginal: "+02:00", Base.SubsecTimeOriginal: "25"}
        pose = photo_pose(write_photo(tmp_path / "a.jpg", -34.25, -58.75, tags=tags), takeoff_height=12)
        assert values(pose) == pytest.approx((-34.25, -58.75, 72, 30, -50, 0))
        assert math.hypot(1, 3 / 4) * half_width(pose) == pytest.approx(math.hypot(18, 12) / 24)
        assert pose.time == datetime(2026, 7, 1, 12, 30, 5, 250_000, UTC)
        assert pose.assumption == ""

    def test_an_unknown_takeoff_height_is_stated_and_widens_the_radius(self, tmp_path):
        path = write_photo(tmp_path / "a.jpg")
        known, unknown = (locate(photo_pose(path, takeoff_height=one), (200, 0), PHOTO) for one in (0, None))
        assert unknown.radius > known.radius + 2
        assert "takeoff_height=" in unknown.note

    def test_a_roll_of_180_with_the_yaw_reversed_is_the_same_view(self, tmp_path):
        plain = write_photo(tmp_path / "a.jpg", GimbalPitchDegree=-90)
        flipped = write_photo(
            tmp_path / "b.jpg", GimbalPitchDegree=-90, GimbalYawDegree=-150, GimbalRollDegree=180
        )
        assert photo_pose(flipped) == photo_pose(plain)

    def test_a_camera_that_pans_may_look_away_from_the_aircrafts_heading(self, tmp_path):
        path = write_photo(tmp_path / "a.jpg", tags={Base.Model: "M30T"}, FlightYawDegree=120)
        assert locate(photo_pose(path), (0, 0), PHOTO).kind is PositionKind.OBJECT

    def test_the_radius_covers_a_small_disagreement_of_headings(self, tmp_path):
        pose = photo_pose(write_photo(tmp_path / "a.jpg", GimbalPitchDegree=-25, FlightYawDegree=50))
        position = locate(pose, (200, 150), PHOTO)
        assert metres_apart(position, seen_place(replace(pose, yaw=50), (200, 150), PHOTO)) < position.radius

    @pytest.mark.parametrize(
        ("written", "words"),
        [
            ({"tags": {Base.Orientation: 6}}, "turned"),
            ({"tags": {Base.Orientation: 3}}, "turned"),
            ({"size": (300, 400)}, "portrait"),
            ({"size": (400, 225), "tags": {Base.ExifImageHeight: 300}}, "cropped"),
            ({"size": (400, 190)}, "cropped"),
            ({"GimbalYawDegree": 0, "GimbalPitchDegree": 0}, "which way"),
            ({"GimbalYawDegree": None}, "which way"),
            ({"GimbalYawDegree": -150}, "180° from the aircraft's"),
            ({"GimbalRollDegree": 180}, "which way is up"),
            ({"RelativeAltitude": None}, "no height"),
            ({"tags": {Base.FocalLengthIn35mmFilm: 0}}, "field_of_view="),
        ],
    )
    def test_a_doubtful_view_locates_only_the_drone(self, tmp_path, written, words):
        position = locate(photo_pose(write_photo(tmp_path / "a.jpg", **written)), (200, 150), PHOTO)
        assert position.kind is PositionKind.DRONE
        assert words in position.note

    @pytest.mark.parametrize(
        ("written", "words"),
        [
            ({"gps": {GPS.GPSLatitude: None}}, "no GPS position"),
            ({"gps": {GPS.GPSLongitudeRef: None}}, "hemisphere"),
            ({"gps": {GPS.GPSStatus: "V"}}, "satellite fix"),
            ({"latitude": 0, "longitude": 0}, "satellite fix"),
            ({"latitude": 120}, "latitude of 120"),
        ],
    )
    def test_a_doubtful_position_is_none(self, tmp_path, written, words):
        assert words in photo_pose(write_photo(tmp_path / "a.jpg", **written)).reason

    def test_a_photo_that_is_gone_has_no_position(self, tmp_path):
        assert "Cannot read" in photo_pose(tmp_path / "a.jpg").reason

    def test_the_key_gives_only_a_missing_field_of_view(self, tmp_path):
        bare = write_photo(
            tmp_path / "a.jpg", tags={Base.FocalLengthIn35mmFilm: None, Base.DigitalZoomRatio: 2}
        )
        assert half_width(photo_pose(bare, field_of_view=90)) == pytest.approx(0.5)
        zoomed = photo_pose(
            write_photo(tmp_path / "b.jpg", tags={Base.FocalLengthIn35mmFilm: 162}), field_of_view=90
        )
        assert zoomed.field_of_view < 13
        assert "field_of_view is not used" in zoomed.assumption


class TestSubtitles:
    @pytest.mark.parametrize(
        "cue",
        [
            CUE,
            CUE.replace("24.00", "240").replace("1.00]", "10000, delta:0]"),
            CUE.replace("longitude:", "longtitude :"),
        ],
    )
    def test_named_values(self, srt, cue):
        pose = video_pose(srt(cue, cue))
        assert values(pose) == pytest.approx((54.5, -3.25, 60, 30, -50, 0))
        assert pose.field_of_view == pytest.approx(72.7, abs=0.1)
        assert pose.time == datetime(2026, 7, 1, 14, 30, 5, 250_000)

    def test_a_byte_order_mark_and_windows_line_ends(self, srt):
        clean = video_pose(file := srt(CUE, CUE))
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
        assert video_pose(file) == clean

    def test_a_file_cut_off_anywhere_gives_no_wrong_value(self, srt):
        content = (file := srt(CUE, CUE)).read_bytes()
        for length in range(len(content) // 2, len(content)):
            file.write_bytes(content[:length])
            if isinstance(pose := video_pose(file, 0.9), Pose):
                for found, true in zip(values(pose), (54.5, -3.25, 60, 30, -50, 0), strict=True):
                    assert found is None or found == pytest.approx(true)

    def test_digital_zoom_narrows_the_view_and_the_radius_covers_its_being_counted_twice(self, srt):
        plain = video_pose(srt(CUE, CUE))
        zoomed = video_pose(srt(*[CUE.replace("1.00]", "2.00]")] * 2))
        assert half_width(zoomed) == pytest.approx(half_width(plain) / 2)
        position = locate(zoomed, (100, 100), VIDEO)
        assert metres_apart(position, seen_place(plain, (100, 100), VIDEO)) < position.radius

    def test_an_upright_video_needs_its_field_of_view(self, srt):
        assert video_pose(srt(CUE, CUE), size=(1080, 1920)).field_of_view is None

    def test_a_height_above_sea_level_is_not_used(self, srt):
        cue = CUE.replace("rel_alt: 60.000 abs_alt", "altitude")
        assert video_pose(srt(cue, cue)).height is None

    @pytest.mark.parametrize("pair", ["149.0251,-20.2533", "-20.2533,149.0251"])
    @pytest.mark.parametrize("order", [None, "latitude_first", "longitude_first"])
    def test_a_number_beyond_90_is_the_longitude(self, srt, pair, order):
        pose = video_pose(srt(f"GPS({pair},16) BAROMETER:1.9"), coordinate_order=order)
        assert values(pose)[:3] == (-20.2533, 149.0251, 1.9)

    @pytest.mark.parametrize("step", [1, -1])
    def test_the_distance_from_home_can_settle_the_order(self, srt, step):
        home, drone = (
            "{:.6f}, {:.6f}".format(*one[::step]) for one in [(58.5, 10.2), shifted(58.5, 10.2, 400, 0)]
        )
        pose = video_pose(srt(f"GPS ({drone}, 15), HOME ({home}, 3.0m), D 400.30m, H 85.80m, H.S 0.00m/s"))
        assert (pose.latitude, pose.height) == pytest.approx((58.5, 85.8), abs=1e-3)

    def test_an_unsettled_order_needs_the_key(self, srt):
        file = srt(*["GPS (8.2090, 47.4692, 18), D 49.21m, H 45.60m"] * 3, "GPS (8.2090, 147.4692, 18)")
        assert "coordinate_order=latitude_first" in video_pose(file).reason
        assert video_pose(file, coordinate_order="longitude_first").latitude == pytest.approx(47.4692)
        assert video_pose(file, coordinate_order="latitude_first").latitude == pytest.approx(8.2090)

    def test_four_decimals_widen_the_radius(self, srt):
        assert locate(video_pose(srt("GPS(149.0251,-20.2533,16)"), 0), (0, 0), VIDEO).radius > 15.7

    def test_cues_without_a_fix_are_not_blended_with_the_others(self, srt):
        lost = CUE.replace("54.500000", "0.000000").replace("-3.250000", "0.000000")
        file = srt(CUE, lost, "[iso: 100]", CUE)
        assert video_pose(file, 0.4).latitude == 54.5
        assert "satellite fix" in video_pose(file, 0.9).reason
        assert "no position at this time" in video_pose(file, 2).reason
        assert (
            Telemetry(TelemetryOptions()).flight_track(file.with_suffix(".MP4"), True) == [(54.5, -3.25)] * 2
        )

    def test_a_video_without_telemetry_says_what_was_looked_for(self, tmp_path):
        assert "no clip.SRT or clip.csv" in video_pose(tmp_path / "clip.SRT").reason


class TestTables:
    def test_a_pose_between_rows_turns_the_short_way(self, table):
        pose = video_pose(table(TABLE), 0.25)
        assert values(pose) == pytest.approx((54.500026, -3.25, 60.5, -5, -47.5, 0), abs=1e-7)

    @pytest.mark.parametrize(
        "text",
        [
            TABLE.replace(",", ";").replace(".", ","),
            TABLE.replace(",", "\t"),
            "\ufeffFlight 7\r\n\r\n" + TABLE.replace(",", ", ").replace("\n", "\r\n") + ",,,\r\n",
            TABLE.replace("seconds,latitude,longitude,height", "Time (s),Lat,lon_deg,Height [m]"),
            TABLE.replace("seconds", "time").replace("\n0,", "\n0:00:00,").replace("\n1,", "\n00:00:01.0,"),
            TABLE.replace("seconds", "frame").replace("\n1,", "\n30,"),
            TABLE.replace("height", "height (feet)")
            .replace(",60,", ",196.850394,")
            .replace(",62,", ",203.412073,"),
            TABLE.replace("yaw,pitch,roll", "gimbal_yaw,gimbal_pitch,roll").replace(",0,70", ",17,70"),
            "".join(TABLE.splitlines(keepends=True)[line] for line in (0, 2, 1, 1)),
        ],
    )
    def test_other_spellings_give_the_same_pose(self, table, text):
        assert values(video_pose(table(text))) == pytest.approx((54.500051, -3.25, 61, 0, -45, 0), abs=1e-6)

    @pytest.mark.parametrize(
        ("heading", "times", "expected"),
        [
            ("time", ("46204.6042129630", "46204.6042245370"), datetime(2026, 7, 1, 14, 30, 4, 500_000)),
            ("Time (UTC)", ("46204.60421", "46204.60422"), datetime(2026, 7, 1, 14, 30, 4, 176_000, UTC)),
            ("time", ("46204.6", "46205.6"), None),  # seconds since midnight
        ],
    )
    def test_a_spreadsheets_serial_date_is_a_clock(self, table, heading, times, expected):
        text = "\n".join(map(",".join, zip((heading, *times), TABLE.splitlines(), strict=True)))
        pose = video_pose(table(text), 0.5)
        assert (pose.height, pose.time) == (61, expected)

    def test_a_height_above_the_water_needs_no_takeoff_height(self, table):
        file = table(TABLE.replace("height", "height_above_water"))
        assert video_pose(file, takeoff_height=20) == video_pose(file)
        assert (video_pose(file).height, video_pose(file).assumption) == (61, "")

    @pytest.mark.parametrize(
        ("text", "words"),
        [
            ("", "no header row"),
            (TABLE.splitlines()[0], "no rows"),
            (TABLE.replace("height", "altitude"), "what it is measured from"),
            (TABLE.replace("seconds", "time (ms)"), "unit of `time"),
            (TABLE.replace("\n1,", "\n200,"), "milliseconds"),
            (TABLE.replace("\n1,", "\n0,"), "lines 2 and 3 give two poses"),
            (TABLE.replace("62", "high"), "line 3, column height"),
            (TABLE.replace("54.500101", "54,500101"), "line 3: it has 9 values"),
            (TABLE[:-8], "line 3: it has 6 values"),
            (TABLE.replace("roll", "heading"), "mean the same"),
            (TABLE.replace("seconds", "number"), "needs a column `seconds`"),
            (TABLE.replace("seconds", "time").replace("\n1,", "\n01/02/2026 10:00,"), "neither seconds nor"),
            ("time," + TABLE.replace("\n", "\n46204.60,", 2), "has lost its seconds"),
        ],
    )
    def test_a_faulty_table_is_an_error_if_named_and_a_reason_if_found(self, table, text, words):
        file = table(text)
        assert words in video_pose(file).reason
        with pytest.raises(OpenwaterError, match=words):
            Telemetry(TelemetryOptions(file))

    @pytest.mark.parametrize(
        ("text", "seconds", "words"),
        [
            (TABLE, 2.5, "no telemetry within 1.5 s"),
            (TABLE.replace("\n1,", "\n8,"), 4, "no telemetry within 4.0 s"),
            (TABLE.replace("54.500101", "54.600101"), 0.5, "jumps by 11,"),
            (TABLE.replace("54.500101", "154.5"), 0.9, "line 3, has an impossible value"),
            (TABLE.replace("54.500101", ""), 0.9, "line 3, has no position"),
            (TABLE.replace("-50", "50").replace("-40", "40"), 0.5, "straight down as -90"),
        ],
    )
    def test_refusals(self, table, text, seconds, words):
        assert words in video_pose(table(text), seconds).reason

    def test_a_pose_held_past_the_last_row_is_less_sure(self, table):
        assert video_pose(table(TABLE), 1.8).noise.yaw > 2 * video_pose(table(TABLE), 1).noise.yaw

    def test_one_table_for_several_videos_must_name_them(self, table, tmp_path):
        videos = [tmp_path / "a.mp4", tmp_path / "b.mp4"]
        with pytest.raises(OpenwaterError, match="which of the 2 videos"):
            Telemetry(TelemetryOptions(table(TABLE)), videos)
        named = table("file_name," + TABLE.replace("\n0,", "\nA.MP4,0,").replace("\n1,", "\nb.mp4,0,"))
        telemetry = Telemetry(TelemetryOptions(named), videos)
        assert [telemetry.pose(video, VIDEO, 0).height for video in videos] == [60, 62]
        with pytest.raises(OpenwaterError, match="none of the searched files"):
            Telemetry(TelemetryOptions(named), [tmp_path / "c.mp4"])

    def test_photos_of_one_name_need_their_folders(self, table, tmp_path):
        photos = [write_photo(tmp_path / folder / "a.jpg") for folder in ("100MEDIA", "101MEDIA")]
        header = "file_name,latitude,longitude\n"
        telemetry = Telemetry(TelemetryOptions(table(header + "a.jpg,10.5,20.5")), photos)
        assert all("Add their folders" in telemetry.pose(photo, PHOTO).reason for photo in photos)
        telemetry = Telemetry(TelemetryOptions(table(header + "D:\\101MEDIA\\a.jpg,10.5,20.5")), photos)
        assert [telemetry.pose(photo, PHOTO).latitude for photo in photos] == [54.5, 10.5]

    def test_photos_and_live_frames_are_found_by_the_clock(self, table, tmp_path):
        text = TABLE.replace("seconds", "time").replace("\n0,", "\n2026-07-01 14:30:04{0},")
        text = text.replace("\n1,", "\n2026-07-01 14:30:06{0},")
        photo = write_photo(tmp_path / "a.jpg")
        assert photo_pose(photo, file=table(text.format(""))).height == 61
        assert photo_pose(photo, file=table(text.format("").replace("14:", "15:"))).height == 60  # its own
        photo = write_photo(tmp_path / "b.jpg", gps={GPS.GPSLatitude: None})
        assert "have a zone" in photo_pose(photo, file=table(text.format("+02:00"))).reason
        live = Telemetry(TelemetryOptions(table(text.format("+02:00"))))
        assert live.pose_at(datetime(2026, 7, 1, 12, 30, 5, 500_000, UTC)).height == 61.5

    def test_a_log_of_a_turning_flight_at_one_row_a_second(self, table):
        """The rows are noisy, and up to half a second early or late."""
        random = np.random.default_rng(0)

        def truth(seconds):
            bearing = 0.15 * seconds + math.sin(seconds / 4)
            place = shifted(54.5, -3.25, 60 * math.sin(seconds / 8), 5 * seconds)
            return Pose(*place, 60, math.degrees(bearing) % 360, -50 + 20 * math.sin(seconds / 5), 0, 70)

        lines = [TABLE.splitlines()[0].replace("height", "height_above_water")]
        for second in range(301):
            pose = truth(second + random.uniform(-0.5, 0.5))
            latitude, longitude = shifted(pose.latitude, pose.longitude, *random.normal(0, 2.5, 2))
            height, yaw, pitch, roll = random.normal(values(pose)[2:], (1.5, 3, 1, 1))
            lines.append(f"{second},{latitude},{longitude},{height},{yaw % 360},{pitch},{roll},71.5")
        video, within = table("\n".join(lines)).with_suffix(".mp4"), []
        telemetry = Telemetry(TelemetryOptions())
        for seconds, *pixel in random.uniform(0, (300, *VIDEO), (400, 3)):
            position = locate(telemetry.pose(video, VIDEO, seconds), pixel, VIDEO)
            within.append(metres_apart(position, seen_place(truth(seconds), pixel, VIDEO)) < position.radius)
        assert np.mean(within) > 0.92


def test_seadronessee_is_found_beside_its_images_and_serves_their_video(tmp_path):
    meta = {
        "datetime(utc)": "2020-08-25 12:19:22",
        "latitude": 47.67209,
        "longitude": 9.267889,
        "height_above_takeoff(meter)": 40,
        "gimbal_heading(degrees)": 99.3,
        "gimbal_pitch(degrees)": 90.0,
    }
    source = {"video": "clip.MP4", "frame_no": 15}
    images = [{"file_name": "1.jpg", "meta": meta, "source": source}, {"file_name": "2.jpg", "meta": None}]
    file, folder = tmp_path / "annotations" / "instances_val.json", tmp_path / "images" / "val"
    for made in (file.parent, folder):
        made.mkdir(parents=True)
    file.write_text(json.dumps({"images": images}))
    for image in images:
        Image.new("RGB", PHOTO).save(folder / image["file_name"])
    pose = photo_pose(folder / "1.jpg", field_of_view=70)
    assert values(pose) == (47.67209, 9.267889, 40, 99.3, -90, 0)
    assert pose.time == datetime(2020, 8, 25, 12, 19, 22, tzinfo=UTC)
    assert isinstance(photo_pose(folder / "2.jpg"), NoPosition)
    video = tmp_path / "clip.MP4"
    assert Telemetry(TelemetryOptions(file, field_of_view=70), [video]).pose(video, VIDEO, 0.5, 15) == pose
