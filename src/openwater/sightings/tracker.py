"""Following objects through a video by distance, after allowing for the camera's motion.

A Kalman filter for each track holds its own motion over the sea, and one more holds the camera's. Distances
are in units of the picture's long side, as in `camera_motion`, and an object's size is the root of its area.
"""

import math
from dataclasses import dataclass

import numpy as np

from openwater.sightings.camera_motion import (
    IDENTITY,
    Motion,
    Size,
    is_plausible,
    motion_over,
    to_pixels,
    to_units,
    velocity_of,
    warp,
)
from openwater.sightings.matching import Matcher, Matches

MAX_GAP = 5.0  # seconds for which an object may be missed
BRIEF_GAP = 1.1  # one missed frame at 2 frames a second
SHORTEST_STEP = 1 / 120  # a stream's frames may arrive in a burst
MEASURING_STEP, SLOW_STEP, LONGEST_MEASURING_STEP = 0.4, 0.15, 0.6  # seconds; see `wants_motion`

# Standard deviations for an object, in its sizes and seconds.
BOX_NOISE, FIRST_SPEED, WANDER, ACCELERATION = 0.15, 1.2, 0.4, 0.4
LOG_SIZE_NOISE = 0.3
LEAST_SIZE = 0.006  # smaller objects count as this large, since boxes are no more exact for being small
REACH = 4.0  # sizes. Beyond it, only a brief gap is bridged
NEW_OBJECTS = 0.4  # in a frame and a unit of area, false alarms included

# Standard deviations for the camera: its speed, the steady and the sudden changes of that, and shake.
CAMERA_SPEED, CAMERA_ACCELERATION, MANOEUVRE, SHAKE = 0.15, 0.06, 0.3, 0.001
MANOEUVRE_ODDS, MISMEASURED_ODDS = 0.03, 0.02
# For each unit of shift, a camera turns about as much, and zooms, shears and tilts less.
_TURN = np.array([0, -1, 0, 1, 0, 0, 0, 0])
CAMERA_COVARIANCE = np.diag(np.square([0.5, 0.5, 1, 0.5, 0.5, 1, 0.7, 0.7])) + np.outer(_TURN, _TURN)

# The columns of a track's state.
PLACE, VELOCITY, SIDES, VARIANCES = slice(0, 2), slice(2, 4), slice(4, 6), slice(6, 9)
PLACE_VARIANCE, COVARIANCE, VELOCITY_VARIANCE, SIZE, SEEN_AT, HITS, LABEL, NUMBER = range(6, 14)


@dataclass(frozen=True)
class _Guess:
    """One way in which the camera may have moved since the last frame."""

    homography: np.ndarray
    covariance: np.ndarray
    odds: float = 1.0
    is_measured: bool = False
    needs_witness: bool = False  # one far match alone is no proof of it


class Tracker:
    """Gives each detection the number of its track. Tracks are numbered from 0, as they begin."""

    def __init__(self, size: Size, max_gap: float = MAX_GAP) -> None:
        self.size, self.max_gap = size, max_gap
        self.count = 0
        self.state = np.empty((0, NUMBER + 1))
        self.seconds = self.measured_at = -math.inf
        self.step = IDENTITY  # how the sea moved into the latest frame
        self.since_measured = IDENTITY
        self.velocity, self.velocity_covariance = np.zeros((3, 3)), CAMERA_SPEED**2 * CAMERA_COVARIANCE

    def wants_motion(self, seconds: float, has_detections: bool) -> bool:
        """Whether to measure the camera's motion at this frame. Between close frames, the tracks show it."""
        waited = seconds - self.measured_at
        if has_detections:
            return waited >= MEASURING_STEP or seconds - self.seconds >= SLOW_STEP
        return len(self.state) > 0 and waited >= LONGEST_MEASURING_STEP

    def update(
        self, seconds: float, boxes: np.ndarray, labels: np.ndarray, is_measured: bool, motion: Motion | None
    ) -> list[int]:
        """`motion` leads from the last frame that `is_measured`, and is None if measuring failed."""
        elapsed = min(max(seconds - self.seconds, SHORTEST_STEP), self.max_gap + BRIEF_GAP)
        is_open = (seconds - self.state[:, SEEN_AT] <= self.max_gap) & (abs(self.state[:, PLACE]).max(1) < 2)
        self.state, self.seconds = self.state[is_open], seconds
        found = self._new_states(boxes, labels)
        self._predict(elapsed)
        is_new = np.ones(len(found), bool)
        if len(self.state):
            guess, matcher, matches = self._match(found, elapsed, motion)
            self._correct(guess, matcher, matches, found, elapsed)
            found[matches.detections, NUMBER] = self.state[matches.tracks, NUMBER]
            is_new[matches.detections] = False
        if new := int(is_new.sum()):
            found[is_new, NUMBER] = range(self.count, self.count + new)
            self.state, self.count = np.vstack([self.state, found[is_new]]), self.count + new
        if is_measured:
            self.since_measured, self.measured_at = IDENTITY, seconds
        return found[:, NUMBER].astype(int).tolist()

    def open_tracks(self) -> list[int]:
        return self.state[:, NUMBER].astype(int).tolist()

    def expected_boxes(self, motion: np.ndarray = IDENTITY) -> np.ndarray:
        """Of the open tracks, seen or not: in this frame, or in the one to which `motion` leads."""
        centres = to_pixels(warp(motion, self.state[:, PLACE]), self.size)
        return np.hstack([centres - self.state[:, SIDES] / 2, centres + self.state[:, SIDES] / 2])

    def _new_states(self, boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each detection, as the track that it would begin."""
        found = np.zeros((len(boxes), NUMBER + 1))
        found[:, PLACE] = to_units((boxes[:, :2] + boxes[:, 2:]) / 2, self.size)
        found[:, SIDES] = sides = boxes[:, 2:] - boxes[:, :2]
        found[:, SIZE] = sizes = np.maximum(np.sqrt(sides[:, 0] * sides[:, 1]) / max(self.size), LEAST_SIZE)
        found[:, VARIANCES] = (sizes[:, None] * (BOX_NOISE, 0, FIRST_SPEED)) ** 2
        found[:, SEEN_AT], found[:, HITS], found[:, LABEL] = self.seconds, 1, labels
        return found

    def _predict(self, elapsed: float) -> None:
        """Each object's own motion, and what is forgotten of the camera's."""
        state, t = self.state, elapsed
        state[:, PLACE] += state[:, VELOCITY] * t
        carried = np.array([[1, 0, 0], [2 * t, 1, 0], [t * t, t, 1]])
        noise = (WANDER**2 * t + ACCELERATION**2 * t**3 / 3, ACCELERATION**2 * t**2 / 2, ACCELERATION**2 * t)
        state[:, VARIANCES] = state[:, VARIANCES] @ carried + state[:, SIZE, None] ** 2 * noise
        kept = math.exp(-t * (CAMERA_ACCELERATION / CAMERA_SPEED) ** 2)
        forgotten = (1 - kept) * CAMERA_SPEED**2
        self.velocity_covariance = kept * self.velocity_covariance + forgotten * CAMERA_COVARIANCE
        self.velocity = self.velocity * math.sqrt(kept) if t > BRIEF_GAP else self.velocity
        self.step = IDENTITY

    def _guesses(self, elapsed: float, motion: Motion | None) -> list[_Guess]:
        """The likeliest first."""
        steady = motion_over(self.velocity, elapsed)
        spread = self.velocity_covariance * elapsed**2 + SHAKE**2 * CAMERA_COVARIANCE
        jolt = (MANOEUVRE * max(elapsed, 1 / 30)) ** 2 * CAMERA_COVARIANCE
        odds = MISMEASURED_ODDS if motion else 1.0
        guesses = [
            _Guess(steady, spread, odds, needs_witness=motion is not None),
            _Guess(steady, spread + jolt, odds * MANOEUVRE_ODDS, needs_witness=True),
        ]
        if motion:
            rest = motion.homography @ np.linalg.inv(self.since_measured)
            guesses.insert(0, _Guess(rest, motion.error**2 * CAMERA_COVARIANCE, is_measured=True))
        return guesses

    def _match(
        self, found: np.ndarray, elapsed: float, motion: Motion | None
    ) -> tuple[_Guess, Matcher, Matches]:
        state = self.state
        sizes, gaps = state[:, SIZE], np.maximum(self.seconds - state[:, SEEN_AT], elapsed)
        # A track is likelier to be seen again the more often it has been, and the more recently.
        chances = 0.9 * state[:, HITS] / (state[:, HITS] + 1) * np.sqrt(elapsed / gaps) / np.maximum(gaps, 1)
        size_changes = np.log(found[:, SIZE] / sizes[:, None]) / LOG_SIZE_NOISE
        priors = np.log(chances / (1 - chances) / NEW_OBJECTS)[:, None] - 2.5 * np.log1p(size_changes**2 / 4)
        priors[state[:, LABEL, None] != found[:, LABEL]] = -np.inf
        variances = state[:, PLACE_VARIANCE] + (BOX_NOISE * sizes) ** 2
        reaches = np.where(gaps > BRIEF_GAP, REACH * sizes, np.inf)
        is_due = (chances > 0.5) if elapsed < SLOW_STEP else (gaps <= BRIEF_GAP)
        due = min(int(is_due.sum()), len(found))

        outcomes = []
        for guess in self._guesses(elapsed, motion):
            expected = warp(guess.homography, state[:, PLACE])
            matcher = Matcher(expected, variances, reaches, found[:, PLACE], priors, guess.covariance)
            is_exact = guess.covariance[2, 2] < LEAST_SIZE**2 or not due
            matches = matcher.assign() if is_exact else matcher.search()
            if guess.needs_witness and len(matches.tracks) == 1:
                offset = matcher.offsets[matches.tracks[0], matches.detections[0]]
                if math.hypot(*offset) > REACH * sizes[matches.tracks[0]]:
                    matches = Matches(matches.tracks[:0], matches.detections[:0], 0)
            outcomes.append((guess, matcher, matches))
            if is_due[matches.tracks].sum() >= (0.6 if is_exact else 0.9) * due:
                break
        return max(outcomes, key=lambda outcome: outcome[2].gain + math.log(outcome[0].odds))

    def _correct(
        self, guess: _Guess, matcher: Matcher, matches: Matches, found: np.ndarray, elapsed: float
    ) -> None:
        state, correction = self.state, matcher.correction(matches.tracks, matches.detections)
        state[:, PLACE] = warp(guess.homography, state[:, PLACE]) + matcher.flows @ correction.mean
        state[:, VELOCITY] = state[:, VELOCITY] @ guess.homography[:2, :2].T
        self.step = (IDENTITY + _as_matrix(correction.mean)) @ guess.homography
        self.since_measured = self.step @ self.since_measured
        if guess.is_measured and is_plausible(self.since_measured):
            span = max(self.seconds - self.measured_at, elapsed)
            self.velocity = velocity_of(self.since_measured, span)
            self.velocity_covariance = correction.covariance / span**2 + (
                CAMERA_ACCELERATION**2 * span * CAMERA_COVARIANCE
            )
        else:  # a correction is a change of speed, but for the share of it that is shake
            of_speed = guess.covariance - SHAKE**2 * CAMERA_COVARIANCE
            share = np.linalg.solve(guess.covariance, of_speed).T
            self.velocity = self.velocity + _as_matrix(share @ correction.mean) / elapsed
            learnt = share @ (guess.covariance - correction.covariance) @ share.T
            self.velocity_covariance = (of_speed - learnt) / elapsed**2
        if not is_plausible(self.since_measured):
            self.since_measured = IDENTITY

        seen, detections = state[matches.tracks], found[matches.detections]
        spreads = matcher.spreads(correction)
        state[:, PLACE_VARIANCE] += (spreads[:, 0, 0] + spreads[:, 1, 1]) / 2  # stays only for those missed
        offsets = detections[:, PLACE] - seen[:, PLACE]
        total = matcher.variances[matches.tracks, None]
        place_gain, velocity_gain = seen[:, PLACE_VARIANCE, None] / total, seen[:, COVARIANCE, None] / total
        seen[:, PLACE] += place_gain * offsets
        seen[:, VELOCITY] += velocity_gain * offsets
        seen[:, VELOCITY_VARIANCE] -= velocity_gain[:, 0] * seen[:, COVARIANCE]
        seen[:, PLACE_VARIANCE : COVARIANCE + 1] *= 1 - place_gain
        seen[:, SIZE] = (seen[:, SIZE] + detections[:, SIZE]) / 2
        seen[:, SIDES], seen[:, SEEN_AT] = detections[:, SIDES], self.seconds
        seen[:, HITS] += 1
        state[matches.tracks] = seen


def _as_matrix(entries: np.ndarray) -> np.ndarray:
    return np.append(entries, 0).reshape(3, 3)
