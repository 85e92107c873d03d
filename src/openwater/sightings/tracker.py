"""Following objects through a video by distance, after allowing for the camera's motion.

A Kalman filter for each track holds its own motion over the sea. Distances are in units of the picture's long
side, as in `camera_motion`, and an object's size is the root of its area.
"""

import math

import numpy as np
from scipy.spatial.distance import cdist

from openwater.sightings.camera_filter import CameraFilter, Guess
from openwater.sightings.camera_motion import IDENTITY, Motion, Size, to_pixels, to_units, warp
from openwater.sightings.matching import Matcher, Matches

MAX_GAP = 5.0  # seconds for which an object may be missed
OUT_OF_VIEW = 1 / 3  # the share of the time outside the picture that counts as missed
FARTHEST = 8  # half-pictures from the centre
BRIEF_GAP = 1.1  # one missed frame at 2 frames a second
SHORTEST_STEP, LONGEST_STEP = 1 / 120, 5.0  # a stream's frames may arrive in a burst
MEASURING_STEP, SLOW_STEP, LONGEST_MEASURING_STEP = 0.4, 0.15, 0.6  # seconds; see `wants_motion`
GLANCE_STEP, GLANCE_GAP = 0.07, 0.25  # seconds since the last update, and since a track's; see `glance`
GLANCE_NEAR, GLANCE_CLEAR = 0.75, 1.25  # sizes: to a detection's own track at most, and to any other at least
ANCHORED = 3  # matches that show the camera's motion better than a measurement would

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

# The columns of a track's state.
PLACE, VELOCITY, SIDES, VARIANCES = slice(0, 2), slice(2, 4), slice(4, 6), slice(6, 9)
PLACE_VARIANCE, COVARIANCE, VELOCITY_VARIANCE, SIZE, SEEN_AT, HITS = range(6, 12)
MISSED, CARRIED = 12, 13  # since it was seen: the seconds that count, and how far the camera has moved it
LABEL, NUMBER = 14, 15


class Tracker:
    """Gives each detection the number of its track. Tracks are numbered from 0, as they begin."""

    def __init__(self, size: Size, max_gap: float = MAX_GAP, interval: float = 0) -> None:
        self.size, self.max_gap = size, max_gap
        self.interval = interval  # the usual seconds between searched frames
        self.count = 0
        self.state = np.empty((0, NUMBER + 1))
        self.seconds = -math.inf
        self.camera = CameraFilter()
        self.is_anchored = False

    def wants_motion(self, seconds: float, has_detections: bool) -> bool:
        """Whether to measure the camera's motion at this frame. Between close frames, the tracks show it."""
        waited = seconds - self.camera.measured_at
        if has_detections:
            return seconds - self.seconds >= SLOW_STEP or (waited >= MEASURING_STEP and not self.is_anchored)
        return len(self.state) > 0 and waited >= LONGEST_MEASURING_STEP

    def glance(self, seconds: float, boxes: np.ndarray, labels: np.ndarray) -> list[int] | None:
        """Each detection's track, if that is obvious so soon after an update. The filters are not changed.

        At 30 frames a second, this spares them up to two frames in three.
        """
        state, elapsed = self.state, seconds - self.seconds
        if elapsed > GLANCE_STEP or not len(state):
            return None
        expected = warp(IDENTITY + self.camera.velocity * elapsed, state[:, PLACE])
        distances = cdist(to_units((boxes[:, :2] + boxes[:, 2:]) / 2, self.size), expected) / state[:, SIZE]
        detections, tracks = np.nonzero((distances < GLANCE_CLEAR) & (labels[:, None] == state[:, LABEL]))
        if detections.tolist() != list(range(len(boxes))) or len(set(tracks.tolist())) < len(boxes):
            return None
        is_sure = (distances[detections, tracks] < GLANCE_NEAR) & (state[tracks, MISSED] < GLANCE_GAP)
        return state[tracks, NUMBER].astype(int).tolist() if is_sure.all() else None

    def update(
        self, seconds: float, boxes: np.ndarray, labels: np.ndarray, is_measured: bool, motion: Motion | None
    ) -> list[int]:
        """`motion` leads from the last frame that `is_measured`, and is None if measuring failed."""
        elapsed = min(max(seconds - self.seconds, SHORTEST_STEP), LONGEST_STEP)
        self._close_tracks(max(seconds - self.seconds, 0))
        self.seconds = seconds
        found = self._new_states(boxes, labels)
        self._predict(elapsed)
        self.camera.predict(elapsed)
        is_new = np.ones(len(found), bool)
        if len(self.state):
            guess, matcher, matches = self._match(found, elapsed, motion)
            matches = matcher.without_doubt(matches)
            self._correct(guess, matcher, matches, found, elapsed)
            found[matches.detections, NUMBER] = self.state[matches.tracks, NUMBER]
            is_new[matches.detections] = False
            if len(found) and not len(matches.tracks) and not guess.is_measured and elapsed >= SLOW_STEP:
                self.camera.doubt()
        new = int(is_new.sum())
        self.is_anchored = len(found) - new >= ANCHORED
        if new:
            found[is_new, NUMBER] = range(self.count, self.count + new)
            self.state, self.count = np.vstack([self.state, found[is_new]]), self.count + new
        if is_measured:
            self.camera.note_measurement(seconds)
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
        """Each object's own motion."""
        state, t = self.state, elapsed
        state[:, PLACE] += state[:, VELOCITY] * t
        state[:, VELOCITY] *= math.exp(-t / OWN_MEMORY)
        transition = np.array([[1, 0, 0], [2 * t, 1, 0], [t * t, t, 1]])
        noise = (WANDER**2 * t + ACCELERATION**2 * t**3 / 3, ACCELERATION**2 * t**2 / 2, ACCELERATION**2 * t)
        state[:, VARIANCES] = state[:, VARIANCES] @ transition + state[:, SIZE, None] ** 2 * noise

    def _match(
        self, found: np.ndarray, elapsed: float, motion: Motion | None
    ) -> tuple[Guess, Matcher, Matches]:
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
        is_brief = gaps <= max(BRIEF_GAP, 1.5 * self.interval)  # a slow search has not missed anything yet
        is_awaited = ~is_brief & (state[:, HITS] >= ESTABLISHED)
        is_due = is_brief & ((chances > 0.5) | (elapsed >= SLOW_STEP))
        is_due &= self._outside(state[:, PLACE]) <= 1
        due = min(int(is_due.sum()), len(found))

        outcomes = []
        for guess in self.camera.guesses(self.seconds, elapsed, motion):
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
        self, guess: Guess, matcher: Matcher, matches: Matches, found: np.ndarray, elapsed: float
    ) -> None:
        state, correction = self.state, matcher.correction(matches.tracks, matches.detections)
        moved = warp(guess.homography, state[:, PLACE]) + matcher.flows @ correction.mean
        state[:, CARRIED] += np.hypot(*(moved - state[:, PLACE]).T)
        state[:, PLACE] = moved
        self.camera.correct(guess, correction, self.seconds, elapsed)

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
