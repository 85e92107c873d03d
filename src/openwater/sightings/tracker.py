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
OUT_OF_VIEW = 1 / 3  # the share of the time outside the picture that counts as missed
FARTHEST = 8  # half-pictures from the centre
BRIEF_GAP = 1.1  # one missed frame at 2 frames a second
SHORTEST_STEP, LONGEST_STEP = 1 / 120, 5.0  # a stream's frames may arrive in a burst
MEASURING_STEP, SLOW_STEP, LONGEST_MEASURING_STEP = 0.4, 0.15, 0.6  # seconds; see `wants_motion`
STALE, ANCHORED = 1.5, 3  # seconds after which the waves no longer compare; matches

# Standard deviations for an object, in its sizes and seconds.
BOX_NOISE, FIRST_SPEED, WANDER, ACCELERATION = 0.15, 1.2, 0.4, 0.4
OWN_MEMORY = 5.0  # seconds. Were speeds kept for ever, objects' and the camera's could drift apart unseen
LOG_SIZE_NOISE = 0.3
LEAST_SIZE = 0.006  # smaller objects count as this large, since boxes are no more exact for being small
REACH = 4.0  # sizes. Beyond it, only a brief gap is bridged
SLIP = 0.2  # of the way that the camera carried a missed object, by which its reach grows up to double
FARTHEST_JUMP = 0.25  # of the picture, across a brief gap
ESTABLISHED = 3  # detections
NEW_OBJECTS = 0.4  # in a frame and a unit of area, false alarms included

# Standard deviations for the camera: its speed, the steady and the sudden changes of that, and shake.
CAMERA_SPEED, CAMERA_ACCELERATION, MANOEUVRE, SHAKE = 0.15, 0.06, 0.3, 0.001
CAMERA_MEMORY = 30.0  # seconds
MANOEUVRE_ODDS, MISMEASURED_ODDS = 0.03, 0.2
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
CAMERA_COVARIANCE = _WAYS.T @ _WAYS + 0.25**2 * np.eye(8)

# The columns of a track's state.
PLACE, VELOCITY, SIDES, VARIANCES = slice(0, 2), slice(2, 4), slice(4, 6), slice(6, 9)
PLACE_VARIANCE, COVARIANCE, VELOCITY_VARIANCE, SIZE, SEEN_AT, MISSED, CARRIED, HITS, LABEL, NUMBER = range(
    6, 16
)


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
        self.is_anchored = False  # enough tracks were matched in the latest frame to show that
        self.velocity, self.velocity_covariance = np.zeros((3, 3)), CAMERA_SPEED**2 * CAMERA_COVARIANCE

    def wants_motion(self, seconds: float, has_detections: bool) -> bool:
        """Whether to measure the camera's motion at this frame. Between close frames, the tracks show it."""
        waited = seconds - self.measured_at
        if has_detections:
            return seconds - self.seconds >= SLOW_STEP or (waited >= MEASURING_STEP and not self.is_anchored)
        return len(self.state) > 0 and waited >= LONGEST_MEASURING_STEP

    def update(
        self, seconds: float, boxes: np.ndarray, labels: np.ndarray, is_measured: bool, motion: Motion | None
    ) -> list[int]:
        """`motion` leads from the last frame that `is_measured`, and is None if measuring failed."""
        elapsed = min(max(seconds - self.seconds, SHORTEST_STEP), LONGEST_STEP)
        self._close_tracks(max(seconds - self.seconds, 0))
        self.seconds = seconds
        found = self._new_states(boxes, labels)
        self._predict(elapsed)
        if seconds - self.measured_at > max(STALE, 2 * elapsed):
            motion = None
        is_new = np.ones(len(found), bool)
        if len(self.state):
            guess, matcher, matches = self._match(found, elapsed, motion)
            self._correct(guess, matcher, matches, found, elapsed)
            found[matches.detections, NUMBER] = self.state[matches.tracks, NUMBER]
            is_new[matches.detections] = False
            if len(found) and not len(matches.tracks) and not guess.is_measured and elapsed >= SLOW_STEP:
                self.velocity = self.velocity / 2  # it may be why nothing matched
                self.velocity_covariance = CAMERA_SPEED**2 * CAMERA_COVARIANCE
        new = int(is_new.sum())
        self.is_anchored = len(found) - new >= ANCHORED
        if new:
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

    def _close_tracks(self, elapsed: float) -> None:
        """Ends those that were missed for too long, or that are far out of view."""
        outside = self._outside(self.state[:, PLACE])
        self.state[:, MISSED] += np.where(outside > 1, OUT_OF_VIEW * elapsed, elapsed)
        is_open = (self.state[:, MISSED] <= self.max_gap) & (outside < FARTHEST)
        self.state = self.state[is_open]

    def _outside(self, places: np.ndarray) -> np.ndarray:
        """How far each is from the picture's centre, where 1 is at its edge."""
        return (abs(places) * (2 * max(self.size)) / self.size).max(1)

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
        state[:, VELOCITY] *= math.exp(-t / OWN_MEMORY)
        carried = np.array([[1, 0, 0], [2 * t, 1, 0], [t * t, t, 1]])
        noise = (WANDER**2 * t + ACCELERATION**2 * t**3 / 3, ACCELERATION**2 * t**2 / 2, ACCELERATION**2 * t)
        state[:, VARIANCES] = state[:, VARIANCES] @ carried + state[:, SIZE, None] ** 2 * noise
        kept = math.exp(-t * (CAMERA_ACCELERATION / CAMERA_SPEED) ** 2)
        forgotten = (1 - kept) * CAMERA_SPEED**2
        self.velocity_covariance = kept * self.velocity_covariance + forgotten * CAMERA_COVARIANCE
        self.velocity = self.velocity * math.exp(-t / CAMERA_MEMORY)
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
        missed = np.maximum(state[:, MISSED], elapsed)
        chances = (
            0.9 * state[:, HITS] / (state[:, HITS] + 1) * np.sqrt(elapsed / missed) / np.maximum(missed, 1)
        )
        size_changes = np.log(found[:, SIZE] / sizes[:, None]) / LOG_SIZE_NOISE
        priors = np.log(chances / (1 - chances) / NEW_OBJECTS)[:, None] - 2.5 * np.log1p(size_changes**2 / 4)
        priors[state[:, LABEL, None] != found[:, LABEL]] = -np.inf
        variances = state[:, PLACE_VARIANCE] + (BOX_NOISE * sizes) ** 2
        is_awaited = (gaps > BRIEF_GAP) & (state[:, HITS] >= ESTABLISHED)
        is_due = (gaps <= BRIEF_GAP) & ((chances > 0.5) | (elapsed >= SLOW_STEP))
        is_due &= self._outside(state[:, PLACE]) <= 1
        due = min(int(is_due.sum()), len(found))

        outcomes = []
        for guess in self._guesses(elapsed, motion):
            expected = warp(guess.homography, state[:, PLACE])
            # Who has just left the picture must not be taken for who enters it on the other side.
            may_jump = (gaps <= BRIEF_GAP) & (self._outside(expected) <= 1)
            carried = state[:, CARRIED] + np.hypot(*(expected - state[:, PLACE]).T)
            reaches = REACH * sizes + np.where(
                may_jump, FARTHEST_JUMP, np.minimum(SLIP * carried, REACH * sizes)
            )
            matcher = Matcher(
                expected, variances, reaches, found[:, PLACE], priors, is_awaited, guess.covariance
            )
            is_exact = guess.covariance[2, 2] < LEAST_SIZE**2 or not due
            matches = matcher.assign() if is_exact else matcher.search()
            if guess.needs_witness and len(matches.tracks) == 1:
                jump = matcher.offsets[matches.tracks[0], matches.detections[0]]
                if math.hypot(*jump) > REACH * sizes[matches.tracks[0]]:
                    matches = Matches(matches.tracks[:0], matches.detections[:0], 0)
            outcomes.append((guess, matcher, matches))
            if is_due[matches.tracks].sum() >= (0.6 if is_exact else 0.9) * due:
                break
        return max(outcomes, key=lambda outcome: outcome[2].gain + math.log(outcome[0].odds))

    def _correct(
        self, guess: _Guess, matcher: Matcher, matches: Matches, found: np.ndarray, elapsed: float
    ) -> None:
        state, correction = self.state, matcher.correction(matches.tracks, matches.detections)
        moved = warp(guess.homography, state[:, PLACE]) + matcher.flows @ correction.mean
        state[:, CARRIED] += np.hypot(*(moved - state[:, PLACE]).T)
        state[:, PLACE] = moved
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
        seen[:, MISSED] = seen[:, CARRIED] = 0
        seen[:, HITS] += 1
        state[matches.tracks] = seen


def _as_matrix(entries: np.ndarray) -> np.ndarray:
    return np.array([*entries.tolist(), 0]).reshape(3, 3)
