"""The trial's checks that need no GPU."""

import pytest
import torch
from steps import state
from support import detector, random_batch
from trials import examiner, step_request, with_part

from openwater.training.speed.choice import _Search
from openwater.training.speed.plan import StepPlan
from openwater.training.speed.trial import Trial
from openwater.training.step import Step
from openwater.training.temporary_changes import leaving_no_trace

STACKED = StepPlan("bf16", batches_at_once=2)


def test_the_script_meets_all_that_a_run_will(tmp_path):
    script = examiner(tmp_path).script
    first, crowded, uneven = script.first_epoch
    assert crowded[-1].targets.labels.shape[1] > max(batch.targets.labels.shape[1] for batch in first)
    assert crowded[-1].targets.footprint > first[0].targets.footprint
    assert [len(batch.images) for batch in (*uneven, *script.last_epoch[-1])] == [2, 1, 2, 1]
    assert not torch.equal(uneven[-1].images, script.last_epoch[-1][-1].images)
    assert not torch.equal(first[0].images, script.last_epoch[0][0].images)


@pytest.mark.parametrize("model", ["model=yolov8n", "model=mfef"])
def test_an_honest_model_passes(tmp_path, model):
    outcome = examiner(tmp_path, model, "model.width=0.125").examine(STACKED)
    assert outcome.fault is None
    assert outcome.images_per_second > 0


@pytest.mark.parametrize(
    ("part", "reason"),
    [
        ("PythonCounter", "calls changes in Python"),
        ("LateCounter", "calls changes in Python"),
        ("GlobalCounter", "CALLS changes in Python"),
        ("ClassCounter", "steps changes in Python"),
        ("SlowCycle", "gains changes in Python"),
        ("OwnGenerator", "random changes in Python"),
        ("RareDraw", "random changes in Python"),
        ("ReboundAverage", "level changes in Python"),
        ("CountsInLaterEpochs", "calls changes in Python"),
        ("FreshEntropy", "another number from Python"),
        ("SlightCentring", "mixes the images"),
        ("BufferCounter", "passes by"),
        ("TwoDropouts", "it changes"),
        ("DropPathTwice", "more than once"),
    ],
)
def test_a_part_that_would_differ_is_found(tmp_path, part, reason):
    assert reason in examiner(tmp_path, with_part(part)).examine(STACKED).fault


def test_a_child_that_hangs_is_stopped(tmp_path):
    with Trial(_Search(step_request(with_part("HangsInChild")), tmp_path / "none")._case) as trial:
        assert trial.run(StepPlan(), timeout=1).ending == "timeout"
        assert trial.child is None


def test_warming_up_leaves_no_trace():
    model = detector("model=mfef", "model.width=0.125")
    step = Step(model, "fp32")
    step(random_batch())
    before, random_state = state(model), torch.get_rng_state()
    addresses = [parameter.grad.data_ptr() for parameter in model.parameters()]
    with leaving_no_trace(model):
        step(random_batch(seed=1))
    torch.testing.assert_close(state(model), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert [parameter.grad.data_ptr() for parameter in model.parameters()] == addresses
