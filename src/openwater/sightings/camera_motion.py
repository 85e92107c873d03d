"""How the sea moves through the picture as the camera flies and turns.

The sea is a plane, so that motion is a homography. Points are measured from the picture's centre, in units
of its long side, which makes every constant independent of the resolution.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from openwater.data.images import fitted_size
from openwater.sightings.positions import NoPosition, Pose, Position, PositionKind, locate, metres_from

Size = tuple[int, int]  # width and height

IDENTITY = np.eye(3)
FEATURE_SIDE, FEATURES, LEAST_INLIERS = 480, 400, 15
LEAST_SPREAD = 0.04  # of the features that agree, in their narrowest direction
# Waves travel, and a gimbal's angles are noisy, so neither measurement is that of a floating object.
PICTURE_ERROR, POSE_ERROR = 0.012, 0.02


@dataclass(frozen=True)
class Motion:
    """From the frame that was measured before to this one."""

    homography: np.ndarray
    error: float  # one standard deviation of its shift


def to_units(pixels: np.ndarray, size: Size) -> np.ndarray:
    return (pixels - (size[0] / 2, size[1] / 2)) / max(size)


def to_pixels(points: np.ndarray, size: Size) -> np.ndarray:
    return points * max(size) + (size[0] / 2, size[1] / 2)


def warp(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A point that passes behind the camera ends far outside the picture."""
    projected = points @ homography[:, :2].T + homography[:, 2]
    return projected[:, :2] / np.maximum(projected[:, 2:], 0.01)


def motion_over(velocity: np.ndarray, seconds: float) -> np.ndarray:
    """The Cayley transform, which is close to the matrix exponential and much cheaper."""
    half = velocity * (seconds / 2)
    return np.linalg.solve(IDENTITY - half, IDENTITY + half)


def velocity_of(homography: np.ndarray, seconds: float) -> np.ndarray:
    """The inverse of `motion_over`."""
    homography = homography / np.cbrt(np.linalg.det(homography))
    return np.linalg.solve(homography + IDENTITY, homography - IDENTITY) * (2 / seconds)


def is_plausible(homography: np.ndarray) -> bool:
    """Whether a camera could do this within a second: it neither mirrors, nor turns or zooms wildly."""
    return bool(
        np.abs(homography / homography[2, 2] - IDENTITY).max() < 1 and np.linalg.det(homography) > 0.2
    )


class MotionMeter:
    """Compares each frame that it is given with the one before: by their pictures, or else by their poses."""

    def __init__(self) -> None:
        self.detector = cv2.ORB.create(FEATURES, nlevels=2, edgeThreshold=16, patchSize=21, fastThreshold=7)
        self.matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
        self.features: tuple[np.ndarray, np.ndarray] | None = None
        self.pose: Pose | NoPosition | None = None

    def measure(self, size: Size, image: np.ndarray | None, pose: Pose | NoPosition | None) -> Motion | None:
        features_before, pose_before = self.features, self.pose
        self.features, self.pose = None if image is None else self._find_features(image), pose
        if features_before and self.features and (motion := self._match(features_before, self.features)):
            return motion
        if isinstance(pose_before, Pose) and isinstance(pose, Pose):
            return _motion_between(pose_before, pose, size)
        return None

    def _find_features(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        width, height = fitted_size(image.shape[1], image.shape[0], FEATURE_SIDE)
        # In two steps, as averaging every pixel of a 4K frame would cost more than all the rest.
        grey = cv2.cvtColor(cv2.resize(image, (2 * width, 2 * height)), cv2.COLOR_RGB2GRAY)
        grey = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)
        keypoints, descriptors = self.detector.detectAndCompute(grey, None)
        if len(keypoints) < LEAST_INLIERS:
            return None
        return to_units(np.array([keypoint.pt for keypoint in keypoints]), (width, height)), descriptors

    def _match(
        self, before: tuple[np.ndarray, np.ndarray], after: tuple[np.ndarray, np.ndarray]
    ) -> Motion | None:
        pairs = np.array([(one.queryIdx, one.trainIdx) for one in self.matcher.match(before[1], after[1])])
        if len(pairs) < LEAST_INLIERS:
            return None
        start, end = before[0][pairs[:, 0]], after[0][pairs[:, 1]]
        homography, is_inlier = cv2.findHomography(start, end, cv2.RANSAC, 2.5 / FEATURE_SIDE, maxIters=300)
        if homography is None or is_inlier.sum() < LEAST_INLIERS or not is_plausible(homography):
            return None
        # Features in one patch tell more of that boat or wake than of the camera.
        spread = np.linalg.eigvalsh(np.cov(start[is_inlier[:, 0] > 0].T)).min() ** 0.5
        return Motion(homography, PICTURE_ERROR) if spread > LEAST_SPREAD else None


def _motion_between(before: Pose, after: Pose, size: Size) -> Motion | None:
    pixels = np.array([(0.25, 0.75), (0.75, 0.75), (0.75, 1), (0.25, 1)]) * size  # well below any horizon
    origin, to_sea = (before.latitude, before.longitude), []
    for pose in (before, after):
        metres = []
        for x, y in pixels.tolist():
            place = locate(pose, (x, y), size)
            if not isinstance(place, Position) or place.kind is not PositionKind.OBJECT:
                return None
            metres.append(metres_from(origin, (place.latitude, place.longitude)))
        to_sea.append(cv2.findHomography(to_units(pixels, size), np.array(metres))[0])
    homography = np.linalg.solve(to_sea[1], to_sea[0])
    homography /= homography[2, 2]
    return Motion(homography, POSE_ERROR) if is_plausible(homography) else None
