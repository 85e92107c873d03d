"""Each frame's true number and time in a recording, and the spans that damage took from it.

A step in time between two decoded frames is a loss if the file has packets there, or is broken nearby.
Otherwise it is a pause or a change of frame rate.
"""

import math
from array import array
from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from openwater.inference.video.containers import BROKEN_SOMEWHERE, Mark

GAP = 1.5  # usual steps between frames
REORDERING = 8  # frames by which the orders of decoding and of showing may differ
LONGEST_PREROLL = 20.0  # seconds that an edit list may hide before the first frame
TOLERANCE = 0.0025  # seconds; Matroska rounds times to the millisecond

Span = tuple[float, float]


class Packet(NamedTuple):
    seconds: float
    is_key: bool
    is_intact: bool
    failures_before: int  # packets that could not be read


class Declared(NamedTuple):
    """What a recording says of itself."""

    fps: float
    frames: int  # in most containers, an estimate from the duration of the longest track
    presented_seconds: float  # of the picture, after any edit list; infinite but in an MP4 or MOV


class Damage(NamedTuple):
    """In seconds. An end is infinite if the file does not say how long it was."""

    lost: list[Span]  # no frame could be decoded
    smeared: list[Span]  # any frames came from damaged data, or lack the frames that they build on


class _Evidence:
    """What the packets and the container say, read just ahead of the decoder, so the disk is read once."""

    def __init__(self, declared: Declared, packets: Iterator[Packet], marks: Iterator[Mark]) -> None:
        self.declared, self.packets, self.marks = declared, packets, marks
        self.declared_end = declared.frames / declared.fps
        self.has_preroll = False  # an edit list starts the picture between two key frames
        self.times, self.key_times = array("d"), array("d")
        self.faults: list[float] = []
        self.missing: dict[float, float] = {}  # a fault's time, and how many packets it may have taken
        self.hidden: deque[Mark] = deque()
        self.packet_time, self.mark_time, self.packet_count = 0.0, -math.inf, 0
        self.is_cut_off = self.is_broken_somewhere = self.is_reordered = False

    def read_until(self, seconds: float) -> None:
        while self.packet_time <= seconds and self.packet_time < math.inf:
            self._add_packet(next(self.packets, None))
        while self.mark_time < math.inf and (self.mark_time <= seconds or self.packet_time == math.inf):
            self._add_mark(next(self.marks, Mark(math.inf)))

    def _add_packet(self, packet: Packet | None) -> None:
        if packet is None:
            self.packet_time = math.inf
            if self.times and self.packet_count < self.declared.frames:  # the last ones may be unreadable
                self.is_cut_off |= (
                    self.times[-1] + 1.5 / self.declared.fps < self.declared.presented_seconds < math.inf
                )
            return
        if packet.failures_before:
            self.add_fault(self.packet_time, packet.failures_before)
        if not packet.is_intact:
            self.add_fault(packet.seconds)
        if packet.is_key:
            insort(self.key_times, packet.seconds)
        insort(self.times, packet.seconds)
        self.packet_count += 1 + packet.failures_before
        self.is_reordered |= packet.seconds < self.packet_time
        self.packet_time = packet.seconds

    def _add_mark(self, mark: Mark) -> None:
        self.mark_time = mark.seconds
        if mark.is_broken and mark.seconds == math.inf:
            self.is_cut_off = True
            if not mark.states_length:
                self.declared_end = math.inf
        elif mark == BROKEN_SOMEWHERE:
            self.is_broken_somewhere = True
        elif mark.hidden_frames:
            self.hidden.append(mark)
            self.add_fault(mark.seconds)
        elif mark.is_broken:
            self.add_fault(mark.seconds, math.inf)

    def add_fault(self, seconds: float, missing_packets: float = 0) -> None:
        self.faults.append(seconds)
        if missing_packets:
            self.missing[seconds] = self.missing.get(seconds, 0) + missing_packets

    def has_gap(self, start: float, end: float) -> bool:
        """Whether the packets pause likewise. Only their times include the preroll of an edit list."""
        self.read_until(end + (LONGEST_PREROLL if self.has_preroll else 0))
        preroll = self.longest_preroll()
        first, last = bisect_left(self.times, start - TOLERANCE), bisect_right(self.times, end + preroll)
        steps = (later - earlier for earlier, later in pairwise(self.times[first : last + 1]))
        return not self.times or any(abs(step - (end - start)) < TOLERANCE for step in steps)

    def longest_preroll(self) -> float:
        if not self.has_preroll:
            return 0
        return min(self.key_times[1], LONGEST_PREROLL) if len(self.key_times) > 1 else LONGEST_PREROLL

    def take_missing(self, start: float, end: float, slack: float, wanted: int) -> int:
        """How many of `wanted` packets the faults near a gap account for."""
        if self.is_broken_somewhere or (self.is_cut_off and self.times and self.times[-1] <= end + slack):
            return wanted
        available = sum(
            self.missing.pop(time) for time in list(self.missing) if start - slack <= time <= end + slack
        )
        taken = int(min(available, wanted))
        if available > taken:  # reordered frames leave further gaps after a hole
            self.missing[end] = available - taken
        return taken


class Timeline:
    def __init__(self, declared: Declared, packets: Iterator[Packet], marks: Iterator[Mark]) -> None:
        self.evidence = _Evidence(declared, packets, marks)
        self.nominal_step = self.step = 1 / declared.fps
        self.recent_steps: deque[float] = deque(maxlen=9)
        self.number, self.time = -1, 0.0  # of the latest frame, by the decoder's clock
        self.restart = 0.0  # added to timestamps since they began again, as in joined files
        self.corrections = [(-math.inf, 0.0)]  # from a time of the decoder's on, what makes it true
        self.lost: list[Span] = []
        self.failures: list[float] = []  # of the decoder, whose threads report them some frames off

    def place(self, timestamp: float, failures_before: int, is_key: bool) -> tuple[int, float] | None:
        """The number and the seconds of the next decoded frame. None if damage put it out of order."""
        if self.number < 0:
            self.evidence.has_preroll = not is_key
        elif timestamp and self._is_lost(timestamp + self.restart):
            return None
        time = self._time_of(timestamp, failures_before)
        self.evidence.read_until(time + self._slack())
        if failures_before and self.evidence.times:
            self.failures.append(self.time)
        elif failures_before:  # without packets to go by, this is all that explains a gap
            self.evidence.add_fault(self.time, failures_before)
        if self.number < 0:
            self._start_at(time)
        elif time > self.time:
            self._step_to(time, failures_before if timestamp == 0 else 0)
        while self.evidence.hidden and self.evidence.hidden[0].seconds + TOLERANCE < time:
            self._insert(self.evidence.hidden.popleft().hidden_frames, time)
        self.number, self.time = self.number + 1, max(time, self.time)
        return self.number, self._true(time)

    def _is_lost(self, time: float) -> bool:
        seconds = self._true(time) + TOLERANCE
        return time < self.time and any(start < seconds < end for start, end in self.lost[-REORDERING:])

    def _time_of(self, timestamp: float, failures_before: int) -> float:
        expected = self.time + self.step * (1 + failures_before)
        if self.number >= 0 and timestamp == 0:  # OpenCV's word for a frame that has none
            return expected
        if timestamp + self.restart < self.time - max(1, self._slack()):
            self.restart = expected - timestamp
        return timestamp + self.restart

    def _start_at(self, time: float) -> None:
        times, keys = self.evidence.times, self.evidence.key_times
        is_damaged = any(fault <= time for fault in self.evidence.faults + self.failures)
        has_earlier_packets = bool(times) and times[0] < time - TOLERANCE
        starts_with_key = bool(keys) and keys[0] == times[0]
        is_delay = starts_with_key and time < self.step * REORDERING / 2  # as in an AVI with B-frames
        if (missing := round(time / self.step)) > 0 and (
            is_damaged or (has_earlier_packets and not is_delay)
        ):
            self.lost.append((0.0, time))
            self.number += missing
        elif has_earlier_packets:
            self.corrections = [(-math.inf, -time)]

    def _step_to(self, time: float, missing: int) -> None:
        if not missing and time - self.time > GAP * self.step:
            missing = self._missing_before(time)
        if missing:
            self.lost.append((self._true(self.time) + (time - self.time) / (missing + 1), self._true(time)))
            self.number += missing
        else:
            self.recent_steps.append(time - self.time)
            usual = median(self.recent_steps)  # rounded timestamps would add up to an error over a long gap
            self.step = self.nominal_step if abs(usual - self.nominal_step) < 0.001 else usual

    def _missing_before(self, time: float) -> int:
        evidence, start, end = self.evidence, self.time - self.restart, time - self.restart
        # The first step sets the pace: an interlaced frame may have a packet for each of its fields.
        if not self.recent_steps or evidence.has_gap(start, end):
            undecoded = 0
        else:
            first = bisect_right(evidence.times, start + TOLERANCE)
            undecoded = max(bisect_left(evidence.times, end - TOLERANCE) - first, 0)
        room = max(round((end - start) / self.step) - 1, undecoded)
        return undecoded + evidence.take_missing(start, end, self._slack(), room - undecoded)

    def _insert(self, frames: int, time: float) -> None:
        start = self._true(time)
        self.corrections.append((time, self.corrections[-1][1] + frames * self.step))
        self.lost.append((start, self._true(time)))
        self.number += frames

    def finish(self) -> None:
        """Looks for a loss after the last frame."""
        evidence, end = self.evidence, self.time + self.step
        evidence.read_until(math.inf)
        declared_end, presented_seconds = evidence.declared_end, evidence.declared.presented_seconds
        margin = 0.75 * max([self.step, *self.recent_steps])
        has_recovered = self.lost and self.lost[-1][1] < end - self._slack() and abs(declared_end - end) < 1
        if evidence.is_broken_somewhere and not has_recovered:  # FFmpeg may have stopped there
            true_end = math.inf
        elif evidence.is_cut_off:
            true_end = declared_end if declared_end > self._true(end) + margin else math.inf
        elif not evidence.times:  # a URL, whose packets would have to be fetched again
            is_short = self.number + 1 < evidence.declared.frames
            true_end = declared_end if is_short and declared_end > end + (0 if self.lost else 1) else 0
        else:
            preroll = evidence.longest_preroll()
            true_end = self._true(min(evidence.times[-1] + self.step - preroll, presented_seconds))
        if true_end > self._true(end) + margin:
            self.lost.append((self._true(end), true_end))

    def damage(self) -> Damage:
        """Up to the latest frame. A smear lasts until the next key frame."""
        end, slack = self._true(self.time + self.step), self._slack()
        keys = [self._true(time) for time in self.evidence.key_times]

        def next_key(seconds: float) -> float:
            index = bisect_left(keys, seconds - TOLERANCE)
            return min(keys[index], end) if index < len(keys) else end

        def last_key(seconds: float) -> float:
            index = bisect_right(keys, seconds + TOLERANCE)
            return keys[index - 1] if index else 0

        faults = [self._true(time) for time in self.evidence.faults]
        for failure in map(self._true, self.failures):
            if not any(start - slack <= failure <= stop + slack for start, stop in self.lost):
                faults += [failure, failure + self.step]
        # B-frames are shown before a frame that they build on.
        lead = self.step * REORDERING / 2 if self.evidence.is_reordered else 0
        if keys:
            smeared = [(max(fault - lead, last_key(fault)), next_key(fault + self.step)) for fault in faults]
            smeared += [(max(start - lead, last_key(start)), next_key(stop)) for start, stop in self.lost]
        else:
            smeared = [(fault, fault + slack) for fault in faults]
        smeared = [
            (start, stop)
            for start, stop in _merge_spans(smeared)
            if not any(first - TOLERANCE <= start and stop <= last + TOLERANCE for first, last in self.lost)
        ]
        return Damage(_merge_spans(self.lost), smeared)

    def _true(self, time: float) -> float:
        return time + self.corrections[bisect_right(self.corrections, (time, math.inf)) - 1][1]

    def _slack(self) -> float:
        return max(0.5, REORDERING * self.step)


def _merge_spans(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(span for span in spans if span[1] - span[0] > TOLERANCE):
        if merged and start <= merged[-1][1] + TOLERANCE:
            earlier = merged.pop()
            start, end = earlier[0], max(earlier[1], end)
        merged.append((round(max(start, 0), 3), round(end, 3)))
    return merged
