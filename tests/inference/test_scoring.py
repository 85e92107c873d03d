"""Scoring a model on a split."""

from pathlib import Path

from openwater import datasets
from openwater.inference.runtimes import open_runtime
from openwater.inference.scoring import detect

WEIGHTS = Path(__file__).parents[1] / "stored" / "format1" / "finished"


def test_a_cap_holds_for_one_scoring_and_leaves_the_model_card_alone():
    runtime, split = open_runtime(WEIGHTS, device="cpu"), datasets.synthetic(limit=2).split("val")
    card = runtime.card
    assert len(detect(runtime, split, card.detection_cap + 400)) == 2
    assert runtime.card is card
