import json

import pytest
from inference import spots
from inference.spots import command
from PIL import Image
from support import result, trained

import openwater
from openwater.cli.main import main


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return spots.write_data(tmp_path_factory.mktemp("data"))


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return spots.write_weights(tmp_path / "spots.safetensors")


def evaluate(data, **settings):
    return command("evaluate", data__root=data, **{"speed": "false"} | settings)


def test_official_labels_without_images_give_pycocotools_figures(official_val, tmp_path):
    assert evaluate(official_val, predictions=official_val / "sample_predictions.json", output=tmp_path) == 0
    expected = {"AP": 0.391613, "AP50": 0.708880, "AP75": 0.377303, "APs": 0.297364, "APm": 0.427356}
    expected |= {"APl": 0.607728, "AR1": 0.304416, "AR10": 0.457640, "AR100": 0.457711, "detection_cap": 100}
    assert {key: result(tmp_path)["metrics"][key] for key in expected} == pytest.approx(expected, abs=1e-6)
    for plot in ("recall_false_alarms.png", "precision_recall.png"):
        assert Image.open(tmp_path / plot).width > 400


def test_a_run_scores_what_it_recorded_and_keeps_its_files(tmp_path, capsys):
    run = trained(tmp_path / "runs")
    before = {file: file.read_bytes() for file in run.iterdir() if file.is_file()}
    arguments = ["evaluate", f"weights={run}", "data=synthetic", "data.limit=5"]
    assert main([*arguments, f"output={tmp_path / 'again'}"]) == 0
    again = result(tmp_path / "again")
    assert (again["metrics"], again["data"]) == (result(run)["metrics"], result(run)["data"])
    assert again["profile"]["gflops"] == result(run)["profile"]["gflops"]
    assert again["profile"]["fps"] > 0
    predictions = (tmp_path / "again" / "predictions.json").read_bytes()
    assert json.loads(predictions)
    assert predictions == before[run / "predictions.json"]

    assert main([*arguments, f"output={run}"]) == 1
    assert "Choose another output" in capsys.readouterr().err
    assert {file: file.read_bytes() for file in run.iterdir() if file.is_file()} == before


def test_classes_match_by_name_and_a_repeat_is_the_same_row(data, weights):
    name = r"<b>$\x$ [red]é"
    for _ in range(2):
        assert evaluate(data, weights=weights, name=name) == 0
    (row,) = openwater.read_runs("runs").to_dict("records")
    assert (row["name"], row["AP50"], row["detection_cap"]) == (name, 1, 100)


def test_classes_that_only_one_side_has_are_named(data, weights, capsys):
    spots.write_weights(weights, classes=("swimmer", "raft"))
    assert evaluate(data, weights=weights, output="out") == 0
    printed = capsys.readouterr().out
    assert "no class raft" in printed
    assert "no class boat" in printed
    per_class = result(weights.parent / "out")["metrics"]["per_class"]
    assert (per_class["swimmer"]["AP50"], per_class["boat"]["AP50"]) == (1, 0)


def test_thresholds_for_a_recall_can_be_stored_and_changed_later(data, weights, tmp_path):
    assert evaluate(data, weights=weights, recall=0.5, store="true", output="out") == 0
    point = result(tmp_path / "out")["thresholds"]["swimmer"]
    assert (point["recall"], point["false_alarms_per_frame"]) == (0.5, 0)
    images = sorted((data / "images" / "val").iterdir())
    for recall, expected in {None: 6, 0.75: 9, 1: 12}.items():
        predictor = openwater.load("out", trust=[spots.__name__], recall=recall, precision="fp32")
        assert sum(found.names.count("swimmer") for found in predictor(images)) == expected
    assert evaluate(data, weights="out", output="again") == 0
    assert result(tmp_path / "again")["stored_thresholds"]["swimmer"] == point


def test_an_unlabelled_split_gives_a_submission_for_each_track(data, weights, tmp_path):
    assert evaluate(data, weights=weights, split="test", output="out") == 0
    records = json.loads((tmp_path / "out" / "submission.json").read_bytes())
    assert {tuple(record) for record in records} == {("image_id", "category_id", "bbox", "score")}
    boxes = {(record["image_id"], record["category_id"]): record["bbox"] for record in records}
    assert set(boxes) == {(image, category) for image in range(100, 112) for category in (3, 7)}
    assert boxes[101, 3] == pytest.approx([18, 30, 24, 20], abs=1)
    agnostic = json.loads((tmp_path / "out" / "submission_class_agnostic.json").read_bytes())
    assert agnostic == [record | {"category_id": 0} for record in records]
    assert result(tmp_path / "out")["submission"]["detection_cap"] == 100


def test_one_object_found_as_two_classes_is_one_in_the_agnostic_track(data, tmp_path):
    twice = [{"image_id": 100, "category_id": key, "bbox": [1, 1, 9, 9], "score": key / 10} for key in (3, 7)]
    (tmp_path / "found.json").write_text(json.dumps(twice))
    assert evaluate(data, predictions=tmp_path / "found.json", split="test", output=tmp_path) == 0
    agnostic = json.loads((tmp_path / "submission_class_agnostic.json").read_bytes())
    assert agnostic == [twice[1] | {"category_id": 0}]


def test_no_predictions_score_zero_and_the_input_is_never_replaced(data, tmp_path):
    (file := tmp_path / "predictions.json").write_text("[ ]")
    assert evaluate(data, predictions=file, output=tmp_path / "out") == 0
    assert result(tmp_path / "out")["metrics"]["AP"] == 0
    assert evaluate(data, predictions=file, output=tmp_path) == 1
    assert file.read_text() == "[ ]"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": "null"}, "either weights"),
        ({"predictions": "found.json"}, "either weights"),
        ({"weights": "absent"}, "no model at absent"),
        ({"split": "vall"}, "Did you mean val"),
        ({"recall": 95}, "recall is a number"),
        ({"image_size": 100}, "multiple of 32"),
        ({"trust": "[]"}, f"trust=[{spots.__name__}]"),
        ({"output": "{data}/out"}, "nothing is written among the data"),
    ],
)
def test_mistakes_get_a_message_and_leave_nothing(data, weights, settings, message, capsys):
    given = {key: str(value).format(data=data) for key, value in settings.items()}
    assert evaluate(data, **{"weights": weights} | given) == 1
    assert message in capsys.readouterr().err
    assert list(weights.parent.iterdir()) == [weights]


def test_weights_that_share_no_class_with_the_data_are_refused(data, weights, capsys):
    assert evaluate(data, weights=spots.write_weights(weights, classes=("car", "bus"))) == 1
    assert "none is shared" in capsys.readouterr().err
