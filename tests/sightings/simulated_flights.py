"""Flights with known tracks: a pinhole camera over a flat sea, in metres east, north and up."""

import json
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

SIZE, FIELD_OF_VIEW = (960, 540), 70
FOCAL_LENGTH = SIZE[0] / 2 / np.tan(np.radians(FIELD_OF_VIEW / 2))
LATITUDE, LONGITUDE, METRES_IN_A_DEGREE = 54.0, 7.0, (65_576, 111_305)  # east and north, there
SIDES = {"swimmer": 1.0, "boat": 5.0}  # metres
SMALLEST_BOX = 4  # pixels. What is smaller is not detected

# The height and the pitch, then legs of (seconds, metres a second, degrees a second), flown again and again.
ROUTES = {
    "hover": (30, -40, [(10, 0, 0)]),
    "straight down": (40, -90, [(10, 10, 0)]),
    "oblique": (30, -30, [(10, 10, 0)]),
    "pans": (30, -40, [(2, 6, 0), (1.5, 6, 20), (3, 6, -20), (1.5, 6, 20)]),
    "turns": (40, -90, [(8, 8, 0), (3, 4, 30), (8, 8, 0), (3, 4, -30)]),
    "oblique turns": (30, -35, [(8, 8, 0), (3, 4, 25), (8, 8, 0), (3, 4, -25)]),
    "stop and go": (40, -70, [(4, 12, 0), (3, 0, 0)]),
}


def ground_to_picture(east, north, height, yaw, pitch):
    yaw, pitch = np.radians(yaw), np.radians(pitch)
    ahead = np.array([np.sin(yaw) * np.cos(pitch), np.cos(yaw) * np.cos(pitch), np.sin(pitch)])
    right = np.array([np.cos(yaw), -np.sin(yaw), 0])
    lens = np.array([[FOCAL_LENGTH, 0, SIZE[0] / 2], [0, FOCAL_LENGTH, SIZE[1] / 2], [0, 0, 1]])
    from_camera = np.array([[1, 0, -east], [0, 1, -north], [0, 0, -height]])
    return lens @ np.array([right, np.cross(ahead, right), ahead]) @ from_camera


@cache
def waves():
    """Five by five tiles of 128 m."""
    frequencies = np.hypot(*np.meshgrid(*[np.fft.fftfreq(1024)] * 2))
    noise = np.fft.fft2(np.random.default_rng(0).normal(size=(1024, 1024)))
    tile = np.fft.ifft2(noise * np.exp(-((frequencies / 0.06) ** 2))).real
    return np.tile((110 + 25 * tile / tile.std()).clip(0, 255).astype(np.uint8), (5, 5))


@dataclass
class SimulatedFlight:
    fps: float
    poses: np.ndarray  # of each frame: east, north, height, yaw and pitch
    records: list  # as in predictions.json, with the `object` of each, which is None for a false alarm

    def picture(self, frame):
        """The waves travel east at 1.5 m/s, unlike what floats on them."""
        east, north = self.poses[frame, :2] // 128 * 128 - 256
        tiles_to_ground = np.array([[1 / 8, 0, east + 1.5 * frame / self.fps], [0, 1 / 8, north], [0, 0, 1]])
        grey = cv2.warpPerspective(waves(), ground_to_picture(*self.poses[frame]) @ tiles_to_ground, SIZE)
        return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)

    def write(self, folder, pictures=False, poses=False):
        """A card, and the folder that 0.1.0's predict would write for it. Returns the keys of `sightings`."""
        (card := folder / "card").mkdir(parents=True, exist_ok=True)
        (flight := folder / "flight").mkdir()
        (flight / "predictions.json").write_text(json.dumps(self.records))
        result = {"format": 1, "status": "finished", "pictures": len(self.poses), "unreadable": []}
        (flight / "result.json").write_text(json.dumps(result))
        if not (pictures or poses):
            return {"predictions": flight}
        video = cv2.VideoWriter(str(card / "flight.avi"), cv2.VideoWriter.fourcc(*"mp4v"), self.fps, SIZE)
        calm = np.full((*SIZE[::-1], 3), 110, np.uint8)
        for frame in range(len(self.poses)):
            video.write(self.picture(frame) if pictures else calm)
        video.release()
        if poses:
            (card / "flight.csv").write_text(self._pose_table())
        return {"predictions": flight, "source": card}

    def _pose_table(self):
        """With 0.3 m and 0.3° of noise in each row."""
        noisy = self.poses + np.random.default_rng(0).normal(0, 0.3, self.poses.shape)
        lines = ["seconds,latitude,longitude,height,yaw,pitch,field_of_view"]
        for frame, (east, north, height, yaw, pitch) in enumerate(noisy):
            place = f"{LATITUDE + north / METRES_IN_A_DEGREE[1]},{LONGITUDE + east / METRES_IN_A_DEGREE[0]}"
            lines.append(f"{frame / self.fps},{place},{height},{yaw % 360},{pitch},{FIELD_OF_VIEW}")
        return "\n".join(lines)

    def count(self, sightings):
        """Four counts: the objects that were ever detected, those that can each be given a sighting of their
        own by its first, best or last detection, those that some close-up marks, and such close-ups."""
        owners = {(one["frame"], *one["bbox"][:2]): one["object"] for one in self.records}
        objects = sorted(set(owners.values()) - {None})
        held = [[owners[one.frame, *one.box[:2]] for one in (s.best, s.first, s.last)] for s in sightings]
        holds = np.array([[one in three for three in held] for one in objects]).reshape(-1, len(held) or 1)
        marked = [best for best, _, _ in held if best is not None]
        own = holds[linear_sum_assignment(holds, maximize=True)].sum()
        return np.array([len(objects), own, len(set(marked)), len(marked)])


def fly(route, fps, seconds, generator):
    height, pitch, legs = ROUTES[route]
    times = np.arange(0, seconds, 1 / 30)
    ends = np.cumsum([leg[0] for leg in legs])
    current = np.searchsorted(ends, (times + generator.uniform(0, ends[-1])) % ends[-1])
    speed, turning = np.array(legs, float)[current, 1:].T
    speed = np.convolve(np.pad(speed, 30, "edge"), np.ones(61) / 61, "valid")  # a gimbal turns at once
    yaw = generator.uniform(0, 360) + np.cumsum(turning) / 30
    east, north = (np.cumsum(speed * part(np.radians(yaw))) / 30 for part in (np.sin, np.cos))
    poses = np.column_stack([east, north, np.full_like(yaw, height), yaw, np.full_like(yaw, pitch)])
    poses[:, 3:] += generator.normal(0, 0.03, (len(poses), 2))  # shake
    return poses[:: round(30 / fps)]


def scatter(poses, fps, count, generator):
    """Each object's class, place at time 0 and velocity. One swimmer in five has another 2 m away."""
    objects = []
    while len(objects) < count:
        frame = generator.integers(len(poses))
        pixel = [*generator.uniform(0.1, 0.9, 2) * SIZE, 1]
        x, y, w = np.linalg.solve(ground_to_picture(*poses[frame]), pixel)
        name = "boat" if generator.random() < 0.15 else "swimmer"
        velocity = generator.normal(0, 3 if name == "boat" else 0.3, 2)
        start = np.array([x, y]) / w - velocity * frame / fps
        objects.append((name, start, velocity))
        if name == "swimmer" and generator.random() < 0.2:
            angle = generator.uniform(0, 2 * np.pi)
            objects.append((name, start + 2 * np.array([np.cos(angle), np.sin(angle)]), velocity))
    return objects


def simulate(route, fps, seconds=40, objects=20, seed=0, missing=0.1, false_alarms=0.3):
    """`false_alarms` come so many times a second, each for one frame. Boxes err by a tenth of their size."""
    generator = np.random.default_rng(seed)
    poses = fly(route, fps, seconds, generator)
    names, starts, velocities = zip(*scatter(poses, fps, objects, generator), strict=True)
    starts, velocities, metres = np.array(starts), np.array(velocities), np.array([SIDES[n] for n in names])
    records = []
    for frame, pose in enumerate(poses):
        places = np.column_stack([starts + velocities * frame / fps, np.ones(len(names))])
        x, y, depth = ground_to_picture(*pose) @ places.T
        centres, sides = np.column_stack([x, y]) / depth[:, None], FOCAL_LENGTH * metres / depth
        is_seen = (sides >= SMALLEST_BOX) & ((centres > 0) & (centres < SIZE)).all(1)
        found = [
            (int(number), names[number], centres[number], sides[number], generator.uniform(0.4, 0.95))
            for number in np.flatnonzero(is_seen & (generator.random(len(names)) >= missing))
        ]
        for _ in range(generator.poisson(false_alarms / fps)):
            place, side = generator.uniform(0, SIZE), generator.uniform(6, 20)
            found.append((None, "swimmer", place, side, generator.uniform(0.25, 0.5)))
        for number, name, centre, side, score in found:
            extent = side * np.exp(generator.normal(0, 0.1, 2))
            corner = (centre + generator.normal(0, 0.1 * side, 2)).clip(0, SIZE) - extent / 2
            place = {"file_name": "flight.avi", "frame": frame, "seconds": round(frame / fps, 3)}
            box = np.round([*corner, *extent], 2).tolist()
            records.append(place | {"category_name": name, "bbox": box, "score": score, "object": number})
    return SimulatedFlight(fps, poses, records)
