"""What is known of the camera's motion: its speed so far, and guesses at each next step.

A Kalman filter on the eight entries of a homography, in the units of `camera_motion`.
"""

import math
from dataclasses import dataclass

import numpy as np

from openwater.sightings.camera_motion import IDENTITY, Motion, is_plausible, motion_over, velocity_of
from openwater.sightings.matching import Correction

# Standard deviations: of its speed, of the steady and the sudden changes of that, and of shake.
SPEED, ACCELERATION, MANOEUVRE, SHAKE = 0.15, 0.06, 0.3, 0.001
MANOEUVRE_ODDS, MISMEASURED_ODDS = 0.03, 0.2
MEMORY = 30.0  # seconds in which a speed that nothing confirms dies away
STALE = 1.5  # seconds after which waves no longer compare
# How each way of moving changes the homography's eight entries, for a lens of about 70°.
_WAYS = np.array(
    [
        (0, 0, 0.7, 0, 0, 0, 0, 0),  # sideways, looking down
        (0, 0, 0, 0, 0, 0.7, 0, 0),  # forwards, looking down
        (0, 1, 0.4, 0, 0, 0, 0, 0),  # sideways, looking ahead
        (0.8, 0, 0, 0, 1.6, 0.4, 0, -1.8),  # forwards, looking ahead
        (0, 0, 0.7, 0, 0, 0, -1.2, 0),  # panning
        (0, 0, 0, 0, 0, 0.5, 0, -0.9),  # tilting
        (0, -1.4, 0, 1.4, 0, 0, 0, 0),  # turning
        (0.5, 0, 0, 0, 0.5, 0, 0, 0),  # zooming
    ]
)
COVARIANCE = _WAYS.T @ _WAYS + 0.25**2 * np.eye(8)


@dataclass(frozen=True)
class Guess:
    """One way in which the camera may have moved since the last frame."""

    homography: np.ndarray
    covariance: np.ndarray
    odds: float = 1.0
    is_measured: bool = False
    needs_witness: bool = False  # one far match alone is no proof of it


class CameraFilter:
    def __init__(self) -> None:
        self.velocity, self.covariance = np.zeros((3, 3)), SPEED**2 * COVARIANCE
        self.step = IDENTITY  # how the sea moved into the latest frame
        self.measured_at, self.since_measured = -math.inf, IDENTITY

    def predict(self, elapsed: float) -> None:
        kept = math.exp(-elapsed * (ACCELERATION / SPEED) ** 2)
        self.covariance = kept * self.covariance + (1 - kept) * SPEED**2 * COVARIANCE
        self.velocity = self.velocity * math.exp(-elapsed / MEMORY)
        self.step = IDENTITY

    def guesses(self, seconds: float, elapsed: float, motion: Motion | None) -> list[Guess]:
        """The likeliest first."""
        if seconds - self.measured_at > max(STALE, 2 * elapsed):
            motion = None
        steady = motion_over(self.velocity, elapsed)
        spread = self.covariance * elapsed**2 + SHAKE**2 * COVARIANCE
        jolt = (MANOEUVRE * max(elapsed, 1 / 30)) ** 2 * COVARIANCE
        odds = MISMEASURED_ODDS if motion else 1.0
        guesses = [
            Guess(steady, spread, odds, needs_witness=motion is not None),
            Guess(steady, spread + jolt, odds * MANOEUVRE_ODDS, needs_witness=True),
        ]
        if motion:
            rest = motion.homography @ np.linalg.inv(self.since_measured)
            guesses.insert(0, Guess(rest, motion.error**2 * COVARIANCE, is_measured=True))
        return guesses

    def correct(self, guess: Guess, correction: Correction, seconds: float, elapsed: float) -> None:
        self.step = (IDENTITY + _as_matrix(correction.mean)) @ guess.homography
        self.since_measured = self.step @ self.since_measured
        if not is_plausible(self.since_measured):
            self.since_measured = IDENTITY
        elif guess.is_measured:
            span = max(seconds - self.measured_at, elapsed)
            self.velocity = velocity_of(self.since_measured, span)
            self.covariance = correction.covariance / span**2 + ACCELERATION**2 * span * COVARIANCE
            return
        # A correction is a change of speed, but for the share of it that is shake.
        of_speed = guess.covariance - SHAKE**2 * COVARIANCE
        share = np.linalg.solve(guess.covariance, of_speed).T
        self.velocity = self.velocity + _as_matrix(share @ correction.mean) / elapsed
        learnt = share @ (guess.covariance - correction.covariance) @ share.T
        self.covariance = (of_speed - learnt) / elapsed**2

    def doubt(self) -> None:
        """For when nothing matched, of which a wrong speed may be the cause."""
        self.velocity, self.covariance = self.velocity / 2, SPEED**2 * COVARIANCE

    def note_measurement(self, seconds: float) -> None:
        self.measured_at, self.since_measured = seconds, IDENTITY


def _as_matrix(entries: np.ndarray) -> np.ndarray:
    return np.array([*entries.tolist(), 0]).reshape(3, 3)
