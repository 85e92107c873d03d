"""Which plans are tried and which is kept, given what their trials find."""

from dataclasses import replace

import pytest
from trials import step_request

from openwater.training.speed import choice
from openwater.training.speed.choice import choose_plan
from openwater.training.speed.plan import StepPlan
from openwater.training.speed.trial import Outcome, Trial

GB = 10**9
PLAIN, GRAPH = StepPlan("bf16"), StepPlan("bf16", cuda_graph=True)
HOUR = 72_000  # epochs of five images, at 100 images a second


class Card:
    """A GPU on which the plain step does 100 images a second in 1 GB, and each trial takes 10 s."""

    def __init__(self):
        self.gains = {"cuda_graph": 3.0, "compile": 1.3, 8: 1.5, 4: 1.4, 2: 1.2, 1: 1.0}
        self.failure = lambda plan: None
        self.room, self.tried, self.seconds = 70 * GB, [], 0

    def run(self, plan, timeout):
        self.tried.append(plan)
        self.seconds += min(timeout, 10)
        if timeout < 10:
            return Outcome(fault="its trial took too long", ending="timeout", seconds=timeout)
        speed = 100 * self.gains[plan.batches_at_once]
        for key in ("cuda_graph", "compile"):
            speed *= self.gains[key] if getattr(plan, key) else 1
        return replace(self.failure(plan) or Outcome(speed, plan.batches_at_once * GB), seconds=10)


@pytest.fixture
def card(monkeypatch, tmp_path):
    card = Card()
    monkeypatch.setattr(Trial, "run", card.run)
    monkeypatch.setattr(choice, "_memory_room", lambda _: card.room)
    monkeypatch.setattr(choice, "cache_folder", lambda _: tmp_path)
    monkeypatch.setattr(choice, "device_name", lambda _: "Card")
    monkeypatch.setattr(choice, "_gpu_software", lambda _: [])
    monkeypatch.setattr(choice, "missing_tool", lambda _: None)
    return card


@pytest.fixture(scope="module")
def choose():
    request = step_request("recipe.images_per_update=16", device="cuda:0")
    return lambda **changes: choose_plan(
        replace(request, **{"precision": "bf16", "epochs_left": HOUR} | changes)
    )


def test_a_long_run_gets_the_fastest_combination(card, choose):
    plan, explanation = choose()
    assert plan == StepPlan("bf16", cuda_graph=True, compile=True, batches_at_once=8)
    assert "5.85 times as fast" in explanation


def test_a_short_run_has_no_trial(card, choose):
    assert choose(epochs_left=100).plan == PLAIN
    assert card.tried == []


@pytest.mark.parametrize("minutes", [2, 4, 6, 20])
def test_the_trial_takes_a_tenth_of_the_run_at_most(card, choose, minutes):
    assert not choose(epochs_left=HOUR * minutes // 60).plan.compile
    assert 0 < card.seconds <= 6 * minutes + 1e-6


def test_a_small_gain_is_not_taken_unless_it_is_asked_for(card, choose):
    card.gains = dict.fromkeys(card.gains, 1.0) | {"cuda_graph": 1.1, 8: 1.02}
    assert choose().plan == PLAIN
    assert choose(cuda_graph=True, epochs_left=1).plan == GRAPH


def test_what_is_asked_for_is_still_checked(card, choose, warnings):
    card.failure = lambda plan: plan.cuda_graph and Outcome(fault="it changes the box loss by 80%")
    assert choose(cuda_graph=True, epochs_left=1).plan == PLAIN
    assert "Without cuda_graph: it changes the box loss by 80%" in warnings[0]


def test_what_is_turned_off_is_not_tried(card, choose):
    assert choose(compile=False, batches_at_once=1).plan == GRAPH
    assert card.tried == [PLAIN, GRAPH]


def test_a_failure_means_the_next_best(card, choose):
    def failure(plan):
        if plan.batches_at_once == 8 or (plan.compile and plan.batches_at_once > 1):
            return Outcome(fault="it crashed", ending="crash")
        return None

    card.failure = failure
    assert choose().plan == replace(GRAPH, batches_at_once=4)
    assert replace(GRAPH, compile=True) in card.tried


def test_a_stack_fits_the_memory_that_is_free_today(card, choose):
    assert choose(compile=False).plan.batches_at_once == 8
    card.room = 3 * GB
    assert choose(compile=False).plan.batches_at_once == 2


def test_a_stack_is_no_larger_than_a_devices_share_of_an_update(card, choose):
    assert choose(batches_at_once=64, ranks=2, epochs_left=1).plan.batches_at_once == 4


@pytest.mark.parametrize("epochs", [HOUR // 15, HOUR])
def test_seeds_pay_once_and_a_resumed_run_keeps_its_plan(card, choose, epochs):
    first, tried = choose(epochs_left=epochs).plan, len(card.tried)
    assert choose(epochs_left=epochs).plan == choose(epochs_left=1).plan == first != PLAIN
    assert len(card.tried) == tried


def test_a_longer_run_takes_the_trial_further(card, choose):
    assert choose(epochs_left=HOUR // 15).plan == GRAPH
    assert choose().plan.batches_at_once == 8
    assert card.tried.count(GRAPH) == 1


@pytest.mark.parametrize("change", ["precision", "code", "card", "model"])
def test_other_conditions_need_another_trial(card, choose, change, monkeypatch):
    choose()
    card.tried.clear()
    if change == "card":
        monkeypatch.setattr(choice, "device_name", lambda _: "Another card")
    changes = {
        "precision": {"precision": "fp32"},
        "code": {"inputs": {"code": {"my_neck": "edited"}}},
        "model": {"card": step_request("pooling=rfb").card},
    }
    choose(**changes.get(change, {}))
    assert len(card.tried) == 4


def test_fp16_is_checked_however_short_the_run(card, choose):
    card.failure = lambda plan: (
        plan.precision == "fp16" and Outcome(fault="it changes the class loss by 100%")
    )
    assert choose(precision="fp16", epochs_left=1).plan == StepPlan("fp32")


def test_a_deterministic_run_makes_no_choice_by_timing(card, choose):
    assert choose(deterministic=True).plan == PLAIN
    assert card.tried == []
