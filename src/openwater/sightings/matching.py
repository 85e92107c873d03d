"""Which detection continues which track, when the camera's motion is only roughly known.

An error in that motion moves every track alike. It is a small homography, whose eight entries are taken to be
normally distributed. Each match narrows that distribution, and so tells where to expect the other tracks. A
match's gain is the log of how much likelier it is than that the track was missed and the detection is new.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

SEEDS, SEED_TRACKS = 5, 24
ANCHORS = 4  # matches that are made one by one. As many points fix a homography
LEAST_SEED_GAIN = -6.0  # the matches that follow from a seed may make up for it
GATE = 3.0  # standard deviations
VOTE_GAIN, VOTE_RADIUS = 2.0, 0.02

# The shift of a point under each entry of a small homography, as multiples of 1, x, y, x², xy and y².
_FLOWS = np.zeros((6, 2, 8))
_FLOWS[[1, 2, 0], 0, [0, 1, 2]] = _FLOWS[[1, 2, 0], 1, [3, 4, 5]] = 1
_FLOWS[[3, 4], 0, [6, 7]] = _FLOWS[[4, 5], 1, [6, 7]] = -1


@dataclass(frozen=True)
class Correction:
    """What is known of the error in the camera's motion."""

    mean: np.ndarray  # (8,)
    covariance: np.ndarray  # (8, 8)


@dataclass(frozen=True)
class Matches:
    tracks: np.ndarray  # indices
    detections: np.ndarray
    gain: float


class Matcher:
    """For N tracks and M detections of one frame."""

    def __init__(
        self,
        expected: np.ndarray,  # (N, 2) where each track is, if the camera moved as guessed
        variances: np.ndarray,  # (N,) of that, apart from the camera's motion
        reaches: np.ndarray,  # (N,) how far from there a detection may be at most
        found: np.ndarray,  # (M, 2)
        priors: np.ndarray,  # (N, M) each pair's gain from all but distance
        is_awaited: np.ndarray,  # (N,) whether it has been missed for a while, and is known to be real
        covariance: np.ndarray,  # (8, 8) of the guess
    ) -> None:
        self.variances, self.reaches, self.priors = variances, reaches, priors
        self.is_awaited, self.awaited = is_awaited, np.flatnonzero(is_awaited)
        self.offsets = found - expected[:, None]
        self.guess = Correction(np.zeros(8), covariance)
        powers = np.empty((len(expected), 6))
        powers[:, 0], powers[:, 1:3], powers[:, 5] = 1, expected, expected[:, 1] ** 2
        powers[:, 3:5] = expected * expected[:, :1]
        self.flows = (powers @ _FLOWS.reshape(6, 16)).reshape(-1, 2, 8)

    def assign(self) -> Matches:
        """Takes the tracks to be independent, which holds while the guess errs by less than their spacing."""
        return _assign(self._gains(self.guess))

    def search(self) -> Matches:
        """Tries each of the likeliest first matches, and keeps whichever leads to the best whole."""
        gains = self._gains(self.guess)
        best = _assign(gains[:0])
        for track, detection in self._seeds(gains):
            if not ((best.tracks == track) & (best.detections == detection)).any():
                grown = self._grow(track, detection, gains[track, detection])
                best = max(best, grown, key=lambda matches: matches.gain)
        return best

    def without_doubt(self, matches: Matches) -> Matches:
        """Drops each match after a long gap that has a rival within reach.

        Two people who return together are easily exchanged, and both close-ups could then show one of them.
        """
        if not (is_late := self.is_awaited[matches.tracks]).any():
            return matches
        is_near = np.linalg.norm(self.offsets, axis=2) <= self.reaches[:, None]
        is_near &= np.isfinite(self.priors)
        is_near[:, matches.detections[~is_late]] = False
        has_rival = is_near[matches.tracks].sum(1) > 1
        has_rival |= is_near[self.awaited][:, matches.detections].sum(0) > 1
        is_sure = ~(is_late & has_rival)
        return Matches(matches.tracks[is_sure], matches.detections[is_sure], matches.gain)

    def correction(self, tracks: np.ndarray, detections: np.ndarray) -> Correction:
        """Bayesian least squares."""
        weights = self.variances[tracks] ** -0.5
        flows = (self.flows[tracks] * weights[:, None, None]).reshape(-1, 8)
        offsets = (self.offsets[tracks, detections] * weights[:, None]).ravel()
        prior = self.guess.covariance
        covariance = np.linalg.solve(np.eye(8) + prior @ flows.T @ flows, prior)
        return Correction(covariance @ (offsets @ flows), covariance)

    def spreads(self, correction: Correction) -> np.ndarray:
        """(N, 2, 2): the covariance that the camera's motion adds to each track."""
        return (self.flows @ correction.covariance) @ self.flows.transpose(0, 2, 1)

    def _gains(self, correction: Correction) -> np.ndarray:
        offsets = self.offsets - (self.flows @ correction.mean)[:, None]
        spreads = self.spreads(correction)
        xx, yy = (spreads[:, axis, axis, None] + self.variances[:, None] for axis in (0, 1))
        xy, x, y = spreads[:, 0, 1, None], offsets[..., 0], offsets[..., 1]
        determinants, x2, y2 = xx * yy - xy * xy, x * x, y * y
        distances = (yy * x2 - 2 * xy * x * y + xx * y2) / determinants
        gains = self.priors - distances / 2 - np.log(2 * np.pi * np.sqrt(determinants))
        # However vague its place has become, what turns up within reach is it, unless another claims that.
        awaited = self.awaited
        least = np.where(np.isfinite(self.priors[awaited]), 1 - distances[awaited] / GATE**2, -np.inf)
        gains[awaited] = np.where(least > 0, np.maximum(gains[awaited], least), gains[awaited])
        gains[x2 + y2 > self.reaches[:, None] ** 2] = -np.inf
        return gains

    def _seeds(self, gains: np.ndarray) -> list[tuple[int, int]]:
        """In a crowd the nearest detection is seldom the right one, so pairs of like offsets go first."""
        likeliest = np.argsort(-self.priors.max(1), kind="stable")[:SEED_TRACKS]
        rows, detections = np.nonzero(gains[likeliest] > LEAST_SEED_GAIN)
        tracks = likeliest[rows]
        ranks = gains[tracks, detections]
        if len(tracks) > SEEDS:
            offsets = self.offsets[tracks, detections]
            ranks += VOTE_GAIN * KDTree(offsets).query_ball_point(offsets, VOTE_RADIUS, return_length=True)
        return [(tracks[pair], detections[pair]) for pair in np.argsort(-ranks)[:SEEDS]]

    def _grow(self, track: int, detection: int, gain: float) -> Matches:
        tracks, detections = np.array([track]), np.array([detection])
        while True:
            gains = self._gains(self.correction(tracks, detections))
            gains[tracks] = gains[:, detections] = -np.inf
            track, detection = divmod(int(gains.argmax()), gains.shape[1])
            if len(tracks) == ANCHORS or gains[track, detection] <= 0:
                break
            tracks, detections = np.append(tracks, track), np.append(detections, detection)
            gain += gains[track, detection]
        rest = _assign(gains)
        return Matches(
            np.append(tracks, rest.tracks), np.append(detections, rest.detections), gain + rest.gain
        )


def _assign(gains: np.ndarray) -> Matches:
    tracks, detections = linear_sum_assignment(np.maximum(gains, 0), maximize=True)
    chosen = gains[tracks, detections]
    is_match = chosen > 0
    return Matches(tracks[is_match], detections[is_match], float(chosen[is_match].sum()))
