"""What goes into which table. Nothing is drawn here."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from staged_runs import settings_id, stage_evaluation, stage_manifest, stage_run
from support import result, settings

from openwater import datasets
from openwater.config.composing import Configs
from openwater.errors import OpenwaterError
from openwater.experiments.report.ablation_columns import find_switches
from openwater.experiments.report.comparability import find_departures
from openwater.experiments.report.comparison_tables import differences_sheet, results_sheet
from openwater.experiments.report.comparisons import Comparison, Entry, compare
from openwater.experiments.report.latex import to_latex
from openwater.experiments.report.measures import ACCURACY
from openwater.experiments.report.outcomes import read_outcomes
from openwater.experiments.report.published import published_sheet
from openwater.experiments.report.table_formats import to_markdown
from openwater.experiments.runs.stored import Run, StoredSettings, find_runs, read_runs
from openwater.experiments.sweeps.protocol import compose_protocol
from openwater.experiments.sweeps.tables import Row, Table, load_tables
from openwater.files import write_json
from openwater.outputs import write_result

BASE, OTHER = ("experiment=yolo11n",), ("experiment=mfef_a",)
CLASSES = ("swimmer", "boat", "jetski", "life_saving_appliances", "buoy")


@pytest.fixture(scope="module")
def scenes():
    return datasets.synthetic(limit=5)


def comparisons(folder):
    return compare(find_runs(folder), ACCURACY["AP"])


def labels(comparison):
    return [entry.label for entry in comparison.entries]


def full_size_entry(row, *overrides, choices=None, training_images=8930):
    """A row as the real experiment would store it."""
    stored = {
        "choices": choices,
        "data": {"name": "seadronessee", "images": 1547},
        "training": {"images": training_images},
        "metrics": {"per_class": dict.fromkeys(CLASSES), "paper": {"mAP50": 0.5}},
    }
    run = Run(Path(), stored)
    vars(run)["settings"] = StoredSettings.from_config(settings(*row.arguments(), *overrides))
    return Entry(row, []) if row.not_built else Entry(row, [run], protocol=compose_protocol(row))


def paper_table(name, *overrides, with_choices=False):
    (table,) = load_tables(Configs(), name)
    entries = [
        full_size_entry(
            row, *overrides, choices=with_choices and Configs().compose("train", row.arguments())[1]
        )
        for row in table.rows
    ]
    return Comparison(name, table.title, entries, entries[0])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "mfef_table3",
            {"dbsppf": ".xxxx", "yolo11_odconv": "..xxx", "levels=[2,3,4]": "...xx", "imffnet": "....x"},
        ),
        ("mfef_table5", {"pan_faster": ".xxx", "pan_faster_dysample": "..xx", "imffnet": "...x"}),
        (
            "mfef_table9",
            {"imffnet": "x....", "cgafusion": ".x...", "csfcn": "..x..", "slimneck": "...x."},
        ),
        ("dflm_table1", {"som": ".x"}),
        (
            "dflm_groups",
            {
                "som": ".x.....x",
                "yolov8_dsconv": "..x..xxx",
                "yolov8_fc": "...x.xxx",
                "lmfn": "....x.xx",
                "levels=[2,3,4,5]": "....x.xx",
            },
        ),
        (
            "openwater_ablation",
            {
                "highres": ".x....",
                "tiny": "..x...",
                "nwd": "...x..",
                "by_size=true": "....x.",
                "timm": ".....x",
            },
        ),
    ],
)
def test_ticks_are_those_of_the_papers(name, expected):
    table = paper_table(name, with_choices=True)
    ticks = {
        switch.name: "".join(".x"[entry in switch.entries] for entry in table.entries)
        for switch in find_switches(table)
    }
    assert ticks == expected


@pytest.mark.parametrize(
    ("experiment", "overrides", "reason"),
    [
        ("yolo11n", (), None),
        ("dflm_full", ("seed=2", "logger=none"), None),
        ("yolo11n", ("+recipe.nesterov=true", "+recipe.lr_drops=[]", "+recipe.bias_lr_factor=1"), None),
        ("yolo11n", ("~augmentation.mixup",), None),
        ("yolo11n", ("+recipe.nesterov=false",), "nesterov is False, not True"),
        ("yolo11n", ("~recipe.max_grad_norm",), "max_grad_norm is None, not 10.0"),
        ("yolo11n", ("epochs=50",), "epochs is 50, not 200"),
        ("yolo11n", ("recipe=highres",), "crops or several views"),
        ("yolo11n", ("views.flip=true",), "crops or several views"),
        ("yolo11n", ("image_size=1280",), "image_size is 1280, not 640"),
        ("yolo11n", ("augmentation=som",), "augmentation"),
        ("dflm_full", ("augmentation=paper",), "augmentation"),
        ("yolo11n", ("weights=other",), "trained weights"),
        ("yolo11n", ("trainer.limit_train_batches=2",), "cut short"),
        ("yolo11n", ("data.regroup=true",), "official"),
    ],
)
def test_only_the_papers_own_experiment_is_comparable(experiment, overrides, reason):
    found = find_departures(full_size_entry(Row("row", experiment), *overrides))
    assert [reason in text for text in found] == ([True] if reason else [])


def test_a_key_given_at_its_default_gets_no_tick():
    rows = [(), ("+recipe.nesterov=true", "recipe.max_grad_norm=10"), ("+recipe.nesterov=false",)]
    entries = [full_size_entry(Row(str(row), "yolo11n"), *row) for row in rows]
    (switch,) = find_switches(Comparison("t", "T", entries, entries[0]))
    assert switch == ("recipe", "nesterov=false", {entries[2]})


@pytest.mark.parametrize(
    ("training", "named"),
    [
        ({"precision": "fp32"}, None),
        ({"precision": "bf16"}, "bf16"),
        ({"precision": "fp32", "precisions": ["fp16", "fp32"]}, "fp16"),
    ],
)
def test_mixed_precision_in_any_seed_differs_from_the_paper(training, named):
    entry, second = (full_size_entry(Row("row", "yolo11n")) for _ in range(2))
    second.runs[0].result["training"] |= training
    entry.runs.extend(second.runs)
    assert find_departures(entry) == ([f"it trained in {named}, not in MFEF-YOLO's fp32"] if named else [])


@pytest.mark.parametrize(
    ("name", "label", "expected"),
    [
        ("dflm_groups", "7: DSConv + FC-C2f + LMFN", ["–", "3.65†", "23.3", "2.3†"]),
        ("dflm_table9", "YOLOv10s", ["63.9", "–", "–", "1.0"]),
        ("dflm_table3", "DSConv (inferred)", ["–", "–", "–", "1.2†"]),
    ],
)
def test_what_dflm_does_not_print_is_marked(name, label, expected):
    (row,) = (row for row in published_sheet(paper_table(name)).rows if row[0].text == label)
    assert [cell.text for cell in row if cell.style == "published"] == expected


def test_less_training_data_is_not_comparable():
    (reason,) = find_departures(full_size_entry(Row("row", "yolo11n"), training_images=8929))
    assert "8,929 training" in reason


def test_published_figures_carry_their_caveats_into_every_format():
    assert not published_sheet(paper_table("mfef_table9")).warning
    sheet = published_sheet(paper_table("mfef_table9", "epochs=3"))
    for text in (to_markdown(sheet, "T"), to_latex(sheet, "T")):
        assert "Not comparable with the paper: epochs is 3, not 200." in text
    assert [row[1].text for row in sheet.rows] == ["no", "no", "no", "no", "–"]
    assert [cell.text for cell in sheet.rows[-1][:4]] == ["[66] (not built)", "–", "–", "86.1"]
    assert "| 50.0 | 65.9† |" in to_markdown(published_sheet(paper_table("dflm_table2")), "T")
    by_class = published_sheet(paper_table("dflm_table1"))
    assert (by_class.columns[-1].group, by_class.rows[1][-1].text) == (
        "life_saving_appliances mAP50",
        "35.4",
    )


def test_other_data_never_shares_a_table(tmp_path, scenes):
    fewer = datasets.synthetic(limit=3)
    stage_run(tmp_path, scenes, BASE)
    stage_run(tmp_path, fewer, OTHER)
    table = Table("mixed", [Row("five"), Row("three")], baseline="five")
    stage_manifest(tmp_path, table, [settings_id(scenes, BASE), settings_id(fewer, OTHER)])
    stage_evaluation(tmp_path / "a", scenes, "rival", skill=1)
    stage_evaluation(tmp_path / "b", fewer, "weak", skill=0)
    assert sorted(map(labels, comparisons(tmp_path))) == [
        ["five"],
        ["mfef_a", "weak"],
        ["rival", "yolo11n"],
        ["three"],
    ]


def test_rows_of_one_name_are_told_apart(tmp_path, scenes):
    stage_run(tmp_path, scenes, BASE)
    stage_run(tmp_path, scenes, (*BASE, "epochs=50"))
    (ranking,) = comparisons(tmp_path)
    assert len(set(labels(ranking))) == 2
    assert [switch.name for switch in find_switches(ranking)] in (["epochs=50"], ["epochs=200"])


def test_a_copied_run_is_not_another_seed(tmp_path, scenes):
    shutil.copytree(stage_run(tmp_path, scenes, BASE), tmp_path / "copy")
    stage_run(tmp_path, scenes, OTHER)
    (ranking,) = comparisons(tmp_path)
    assert [len(entry.runs) for entry in ranking.entries] == [1, 1]
    assert "seed noise is unknown" in differences_sheet(ranking).warning


def test_a_row_names_the_seeds_that_it_lacks(tmp_path, scenes):
    stage_run(tmp_path, scenes, OTHER)
    (stage_run(tmp_path, scenes, BASE, seed=3) / "result.json").unlink()
    table = Table("t", [Row("base"), Row("other")], baseline="base")
    stage_manifest(tmp_path, table, [settings_id(scenes, row) for row in (BASE, OTHER)])
    (comparison,) = comparisons(tmp_path)
    sheet = results_sheet(comparison)
    assert sheet.rows[0][0].text == "base (no finished run)"
    assert "base lacks seed 3 (unfinished)." in sheet.notes
    assert differences_sheet(comparison) is None


def test_read_runs_lists_every_run_and_nothing_else(tmp_path, scenes):
    folder = stage_run(tmp_path, scenes, BASE, seed=1)
    stage_manifest(tmp_path, Table("t", [Row("base")], baseline="base"), [settings_id(scenes, BASE)])
    stage_evaluation(tmp_path / "deep" / "down", scenes, "rival")
    stage_run(tmp_path / ".superseded", scenes, OTHER)
    write_result(tmp_path / "profile", {"name": "yolo11n", "profile": {"params": 1}})
    write_result(tmp_path / "broken", {"status": "failed", "name": "broken", "error": "no memory"})
    write_json(tmp_path / "going" / "run.json", {"id": "1"})
    write_json(tmp_path / "future" / "result.json", {"format": 99})

    runs = read_runs(str(tmp_path)).set_index("name")
    states = {"broken": "failed", "going": "unfinished", "future": "unreadable"}
    assert runs.status.to_dict() == states | dict.fromkeys(["yolo11n-seed1", "rival"], "finished")
    line, metrics = runs.loc["yolo11n-seed1"], result(folder)["metrics"]
    assert (line.row, line.seed, line.sweeps, line.path) == ("yolo11n", 1, {"t": "base"}, folder)
    assert [line.AP, line.paper_mAP50] == [metrics["AP"], metrics["paper"]["mAP50"]]
    assert line["boat/R"] == metrics["per_class"]["boat"]["R"]
    assert runs.error["broken"] == "no memory"
    assert len(read_runs(folder)) == 1


def test_read_runs_refuses_a_folder_without_runs(tmp_path):
    with pytest.raises(OpenwaterError, match="no run in"):
        read_runs(tmp_path)


def test_read_runs_needs_no_torch():
    code = "import sys, openwater; openwater.read_runs; print({'torch', 'lightning'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_outcomes_account_for_every_object_and_detection(tmp_path, scenes):
    folder, split = stage_run(tmp_path, scenes, BASE), scenes.split("val")
    scores = [record["score"] for record in json.loads((folder / "predictions.json").read_bytes())]
    for confidence in (0, 0.6):
        counts = Counter(read_outcomes(folder, confidence).outcome)
        assert counts["found"] + counts["missed"] == split.class_counts().sum()
        assert counts["found"] + counts["false alarm"] == sum(score >= confidence for score in scores)
