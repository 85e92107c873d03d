"""What is recorded and replayed when."""

import pytest
import torch
from steps import assert_like_plain, small_model, stepping
from support import random_batch
from torch import nn

from openwater.training.speed.capture import CapturedStep, Recorder
from openwater.training.step import pad_targets


@pytest.fixture(autouse=True)
def exact_convolutions(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.fixture
def records(monkeypatch):
    """Grows by one with each graph."""
    made, record = [], Recorder.record
    monkeypatch.setattr(Recorder, "record", lambda self, work: made.append(1) or record(self, work))
    return made


class Fading(nn.Module):
    def __init__(self, in_buffer):
        super().__init__()
        if in_buffer:
            self.register_buffer("gain", torch.ones(()))
        else:
            self.gain = 1.0

    def begin_epoch(self, epoch, epochs):
        self.gain *= 0.5

    def forward(self, x):
        return x * self.gain


@pytest.mark.parametrize("count", [1, 2])
def test_replays_give_the_plain_steps_results(records, count):
    batches = [random_batch(objects=objects, seed=seed) for seed, objects in enumerate([3, 5, 20, 3, 0, 1])]
    step = stepping(cuda_graph=True, batches_at_once=count)
    assert_like_plain(small_model().cuda(), step, [[*batches, random_batch(1)]])
    assert len(records) == 3


def test_graphs_number_the_sum_of_the_target_sizes_not_their_product():
    class Idle:
        detector = nn.Linear(1, 1).cuda()

        def __call__(self, batch):
            return {"slots": torch.ones_like(batch.targets.labels[0]).sum()}

    images, (boxes, labels, footprint) = batch = random_batch()
    targets = batch.targets._replace(boxes=boxes.cuda(), labels=labels.cuda())
    step, batch = CapturedStep(Idle(), Recorder()), batch._replace(images=images.cuda(), targets=targets)
    for slots in (16, 64, 256, 1024):
        for footprint in (4**9, 4**10, 4**11, 4**12):
            assert (
                step(batch._replace(targets=pad_targets(batch.targets, slots, footprint)))["slots"] >= slots
            )
    assert len(step.recordings) == 7
    assert step(batch)["slots"] == 16


@pytest.mark.parametrize(("in_buffer", "graphs"), [(True, 1), (False, 2)])
def test_a_number_that_changes_with_the_epoch_is_recorded_anew(records, in_buffer, graphs):
    model, epochs = small_model(), [[random_batch()] * 2] * 2
    model.head.box_branches[0].append(Fading(in_buffer))
    assert_like_plain(
        model.cuda(), stepping(cuda_graph=True), epochs, between=lambda step: step.begin_epoch(1, 2, False)
    )
    assert len(records) == graphs


@pytest.mark.parametrize("change", ["gain", "freeze"])
def test_a_callbacks_change_is_recorded_anew(records, change):
    def callback(step):
        model = step.step.detector
        if change == "gain":
            model.head.box_gain = 1.0
        else:
            model.neck.requires_grad_(False)
        getattr(step, "notice_changes", lambda: None)()

    assert_like_plain(
        small_model().cuda(), stepping(cuda_graph=True), [[random_batch()]] * 3, between=callback
    )
    assert len(records) == 2


def test_graphs_make_way_when_memory_is_short(records, monkeypatch):
    warm_up, refusals = Recorder.warm_up, []

    def warm_up_if_there_is_room(recorder, work):
        warm_up(recorder, work)
        if records and not refusals:
            refusals.append(1)
            raise torch.OutOfMemoryError

    monkeypatch.setattr(Recorder, "warm_up", warm_up_if_there_is_room)
    windows = [[random_batch(2)], [random_batch(1)], [random_batch(2)], [random_batch(1)]]
    assert_like_plain(small_model().cuda(), stepping(cuda_graph=True), windows)
    assert (len(refusals), len(records)) == (1, 3)
