"""Stored thresholds are replaced only by better ones, and promise a recall only where it holds."""

import shlex

import pytest
from inference import spots
from inference.spots import command

import openwater
from openwater.cli.main import main
from openwater.errors import OpenwaterError
from openwater.inference.weights import read_card

THRESHOLDS = {"swimmer": 0.9, "boat": 0.03}
TABLE = {"swimmer": [0.9] * 100, "boat": [0.02] * 100}


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return spots.write_weights(tmp_path / "my w.safetensors", thresholds=THRESHOLDS, recall_thresholds=TABLE)


def load(weights, **options):
    return openwater.load(weights, trust=[spots.__name__], **options)


def store(weights, data, **settings):
    assert (
        command(
            "evaluate", weights=weights, data__root=data, store=True, speed=False, output="tuned", **settings
        )
        == 0
    )
    return read_card(weights.parent / "tuned")


@pytest.mark.parametrize("recall", ["null", 0.9])
@pytest.mark.parametrize("categories", [[(3, "swimmer")], [(3, "swimmer"), (4, "raft")]])
def test_a_class_that_the_footage_lacks_keeps_its_thresholds(weights, tmp_path, categories, recall):
    card = store(weights, spots.write_data(tmp_path / "data", categories=categories), recall=recall)
    assert (card.thresholds["boat"], card.recall_thresholds["boat"]) == (0.03, TABLE["boat"])
    assert card.thresholds["swimmer"] < 0.4
    assert set(card.thresholds) == set(card.recall_thresholds) == set(spots.CLASSES)


@pytest.mark.parametrize("recall", ["null", 0.9])
def test_a_few_objects_replace_nothing(weights, tmp_path, recall):
    card = store(weights, spots.write_data(tmp_path / "data", frames=3), recall=recall)
    assert (card.thresholds, card.recall_thresholds) == (THRESHOLDS, TABLE)


def test_at_another_size_a_missing_class_keeps_its_threshold_and_promises_no_recall(weights, tmp_path):
    card = store(weights, spots.write_data(tmp_path / "data", categories=[(3, "swimmer")]), image_size=256)
    assert set(card.recall_thresholds) == {"swimmer"}
    assert load("tuned", recall=0.5).thresholds["boat"] == 0.03


@pytest.mark.parametrize("change", [{"image_size": 256}, {"views": {"flip": True, "scales": [1, 0.5]}}])
def test_recall_is_refused_for_other_views_with_a_command_that_works(weights, tmp_path, change):
    with pytest.raises(OpenwaterError, match="were chosen for image_size=128") as refusal:
        load(weights, recall=0.9, **change)
    data = spots.write_data(tmp_path / "data")
    advice = [word.replace("=PATH", f"={data}") for word in shlex.split(str(refusal.value).splitlines()[-1])]
    assert main([*advice[1:], spots.TRUST, "speed=false"]) == 0
    assert load("tuned", recall=0.9, **change).thresholds["swimmer"] < 0.4


def test_repeating_the_stored_size_and_views_is_no_change(weights):
    assert load(weights, recall=0.9, image_size=128, views={"overlap": 0.3}).thresholds["boat"] == 0.02


def test_predict_and_export_refuse_it_too_and_an_export_carries_no_stale_promise(weights, tmp_path, capsys):
    pytest.importorskip("onnxruntime")
    source = spots.write_image(tmp_path / "a.png", spots.scene())
    for name, own in {"predict": {"source": source}, "export": {}}.items():
        assert command(name, weights=weights, recall=0.9, image_size=256, **own) == 1
        assert "image_size=256 store=true" in capsys.readouterr().err
    assert command("export", weights=weights, image_size=256, frame_size="16x9", output="export") == 0
    assert load("export").thresholds == THRESHOLDS
    with pytest.raises(OpenwaterError, match="image_size=256 store=true"):
        load("export", recall=0.9)
