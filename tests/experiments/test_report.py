"""`openwater report`, as a user runs it."""

import contextlib
import io
import re
import shutil
import warnings
from collections import Counter
from dataclasses import replace
from html.parser import HTMLParser
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats
from staged_runs import settings_id, stage_evaluation, stage_manifest, stage_run
from support import frame, result, run_folders, split, train

from openwater import datasets
from openwater.cli.main import main
from openwater.data.index import Dataset
from openwater.experiments.report import analyses, gallery_examples
from openwater.experiments.report.comparisons import compare
from openwater.experiments.report.measures import ACCURACY
from openwater.experiments.runs.stored import find_runs
from openwater.experiments.sweeps.tables import Row, Table
from openwater.files import write_json
from openwater.outputs import write_result

ROWS = {"_base": ("experiment=yolo11n",), "+ <script>$\\x{$ 海": ("experiment=mfef_a",)}
CLASS = "<img src=x>$\\y{$"
FIGURES = (
    "differences trade_offs training classes precision_recall confusion breakdown misses false_alarms frames"
    " recall sizes"
)


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def report(*overrides):
    """The lines printed by a report that must succeed without a warning from any library."""
    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert main(["report", *overrides]) == 0
    assert [str(warning.message) for warning in caught] == []
    return printed.getvalue().splitlines()


@pytest.fixture(scope="module")
def scenes():
    dataset = datasets.synthetic(limit=5)
    classes = (CLASS, *dataset.classes[1:])
    return replace(dataset, splits={name: replace(s, classes=classes) for name, s in dataset.splits.items()})


@pytest.fixture(scope="module")
def sweep(tmp_path_factory, scenes):
    runs = tmp_path_factory.mktemp("report") / "a b,(é)"
    folders = [
        [stage_run(runs, scenes, arguments, seed, skill) for seed in range(3)]
        for arguments, skill in zip(ROWS.values(), (0.5, 0.9), strict=True)
    ]
    rows = [
        Row(label, arguments[0].partition("=")[2], published={"mAP50": 0.661})
        for label, arguments in ROWS.items()
    ]
    stage_manifest(
        runs, Table("t", rows, "Title", "_base"), [settings_id(scenes, row) for row in ROWS.values()]
    )
    write_result(runs / "doomed", {"status": "failed", "name": "doomed", "error": "out of memory"})
    write_json(runs / "halfway" / "run.json", {"id": "1"})
    printed = report(f"runs={runs}")
    output = runs / "report"
    return SimpleNamespace(
        runs=runs, folders=folders, printed=printed, output=output, page=Parsed(output / "report.html")
    )


def test_it_writes_every_table_and_figure_and_prints_the_page(sweep):
    assert sweep.printed[-1] == str(sweep.output / "report.html")
    tables = ("results", "differences", "published", "classes", "breakdown", "bootstrap", "recall", "sizes")
    expected = {f"tables/t-{name}.{suffix}" for name in tables for suffix in ("md", "csv", "tex")}
    expected |= {f"figures/t-{name}.pdf" for name in FIGURES.split()}
    charts = list(sweep.output.glob("figures/t-*-*.pdf"))
    galleries = {"misses", "false_alarms", "frames"}
    assert {path.name.split("-")[1] for path in charts} == set(FIGURES.split()) - galleries
    expected |= {f"figures/{path.name}" for path in charts}
    assert {path.relative_to(sweep.output).as_posix() for path in sweep.output.glob("[tf]*/*")} == expected
    assert all(path.read_bytes().startswith(b"%PDF") for path in sweep.output.glob("figures/*"))
    links = {attributes["href"] for tag, attributes in sweep.page.tags if tag == "a"}
    assert {link for link in links if not link.startswith("#")} == expected


def test_the_page_loads_nothing_and_names_stay_text(sweep):
    sources = [attributes["src"] for _, attributes in sweep.page.tags if "src" in attributes]
    assert [source[:11] for source in sources] == ["data:image/"] * len(FIGURES.split())
    assert Counter(tag for tag, _ in sweep.page.tags)["script"] == 1
    assert not re.search(r"https?:|url\(|@import", sweep.page.text)
    assert all(name in sweep.page.text for name in (*ROWS, CLASS))


def test_it_names_what_is_missing_or_not_comparable(sweep):
    for text in ("doomed failed", "out of memory", "halfway is unfinished", "Not comparable with the paper"):
        assert text in sweep.page.text


def test_the_tables_hold_the_runs_own_figures(sweep):
    base, other = ([result(folder)["metrics"]["AP"] for folder in row] for row in sweep.folders)
    results = pd.read_csv(sweep.output / "tables/t-results.csv")
    assert results["COCO: AP"].tolist() == pytest.approx([np.mean(base), np.mean(other)])
    assert results["COCO: AP sd"].tolist() == pytest.approx([np.std(base, ddof=1), np.std(other, ddof=1)])
    assert results["pooling: DBSPPF"].tolist() == [0, 1]
    assert results["Size: Params (M)"].tolist() == pytest.approx([1.5, 2.7])
    (line,) = pd.read_csv(sweep.output / "tables/t-differences.csv").to_dict("records")
    interval = stats.ttest_ind(other, base, equal_var=False).confidence_interval()
    assert (line["COCO: Δ AP low"], line["COCO: Δ AP high"]) == pytest.approx(interval)


def test_a_run_is_analysed_again_only_when_it_changes(tmp_path, scenes):
    stage_evaluation(tmp_path / "run", scenes, "rival", skill=0.1)

    def hits():
        (analysis,) = analyses.analyse_runs(find_runs(tmp_path).runs, tmp_path / ".cache").of_run.values()
        return np.trace(analysis.confusion)

    with mock.patch.object(analyses, "read_predictions", wraps=analyses.read_predictions) as read:
        before = hits()
        assert (hits(), read.call_count) == (before, 1)
        stage_evaluation(tmp_path / "run", scenes, "rival", skill=1)
        assert hits() > before
    assert len(list((tmp_path / ".cache").iterdir())) == 1


def test_a_close_up_shows_a_tiny_miss_and_its_frame_is_decoded_once(tmp_path):
    image = np.zeros((2160, 3840, 3), np.uint8)
    image[2140:2150, 1000:1010] = 255
    Image.fromarray(image).save(tmp_path / "1.bmp")
    labelled = split([frame([[1000, 2140, 1010, 2150]], [0], size=(3840, 2160), path=tmp_path / "1.bmp")])
    stage_evaluation(tmp_path / "run", Dataset("sea", labelled.classes, {"val": labelled}), "blind")
    write_json(tmp_path / "run" / "predictions.json", [])

    findings = find_runs(tmp_path)
    (ranking,) = compare(findings, ACCURACY["AP"])
    gallery = gallery_examples.choose_examples(
        ranking, analyses.analyse_runs(findings.runs, tmp_path / ".cache"), 5
    )
    with mock.patch.object(gallery_examples, "read_image", wraps=gallery_examples.read_image) as decode:
        pixels, problems = gallery_examples.cut_out_windows([gallery, gallery])
    assert (decode.call_count, problems, gallery.alarms) == (1, [], [])
    (miss,) = gallery.misses
    close_up = pixels[miss.window][..., 0]
    assert (close_up == 255).sum() == 100
    assert close_up.shape[1] <= 5 * 10


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("runs=/no/such", "no folder"),
        ("runs=null", "runs="),
        ("metric=mAP", "Did you mean"),
        ("examples=-1", "at least 0"),
    ],
)
def test_bad_input_gets_a_message(override, message, capsys):
    assert main(["report", override]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_moved_images_cost_only_the_gallery(tmp_path, scenes):
    val = scenes.split("val")
    frames = [replace(one, path=shutil.copy(one.path, tmp_path / one.name)) for one in val.frames]
    copied = replace(scenes, splits={"val": replace(val, frames=frames)})
    folder = stage_evaluation(tmp_path / "run", copied, "rival", skill=0.2)  # with errors of every kind
    output = tmp_path / "elsewhere"
    report(f"runs={folder}", f"output={output}")
    (output / "figures" / "mine.pdf").touch()
    before = set(output.glob("figures/*"))
    for one in frames:
        one.path.unlink()
    report(f"runs={folder}", f"output={output}")
    lost = {path.stem.rpartition("-")[2] for path in before - set(output.glob("figures/*"))}
    assert lost == {"misses", "false_alarms", "frames"}
    assert "The gallery had to be left out" in Parsed(output / "report.html").text


@pytest.mark.slow
def test_workers_agree_with_one_process_and_pass_over_a_damaged_file(tmp_path, scenes, monkeypatch):
    for skill in (0.2, 0.5, 0.9):
        stage_evaluation(tmp_path / str(skill), scenes, f"skill {skill}", skill)
    (tmp_path / "0.5" / "predictions.json").write_text("[{")
    runs = find_runs(tmp_path).runs
    alone = analyses.analyse_runs(runs, tmp_path / ".alone")
    monkeypatch.setattr(analyses, "BYTES_PER_WORKER", 1)
    monkeypatch.setattr(analyses, "usable_cores", lambda: 2)
    together = analyses.analyse_runs(runs, tmp_path / ".together")
    assert [run.name for run in together.of_run] == ["skill 0.2", "skill 0.9"]
    assert together.notes[0].startswith("skill 0.5 is left out")
    for run, analysis in alone.of_run.items():
        np.testing.assert_equal(vars(together.of_run[run]), vars(analysis))


@pytest.mark.slow
def test_a_real_sweep_and_a_real_evaluation_end_in_one_page(tmp_path):
    # Published figures are shown only at the paper's own width.
    assert train(tmp_path, "-m", "sweep=mfef_table4", "model.width=0.25") == 0
    predictions = run_folders(tmp_path)[0] / "predictions.json"
    scoring = ["data=synthetic", "data.limit=5", "name=other tool", f"output={tmp_path / 'other'}"]
    assert main(["evaluate", f"predictions={predictions}", *scoring]) == 0
    assert main(["profile", "image_size=64", f"output={tmp_path / 'profile'}"]) == 0
    report(f"runs={tmp_path}")

    table = pd.read_csv(tmp_path / "report/tables/mfef_table4-results.csv")
    assert table["Row"].tolist() == ["P3–P5", "P2–P5", "P2–P4"]
    stored = sorted(result(folder)["profile"]["gflops"] for folder in run_folders(tmp_path))
    assert sorted(table["Size: GFLOPs"]) == pytest.approx(stored)
    ranking = pd.read_csv(tmp_path / "report/tables/results_synthetic-results.csv")
    assert set(ranking["Row"]) == {"mfef_ab", "mfef_ab_four_heads", "mfef_abc", "other tool"}
    text = Parsed(tmp_path / "report/report.html").text
    assert "seed noise is unknown" in text
    assert "epochs is 1, not 200" in text
