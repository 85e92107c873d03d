"""What a report hands to a paper: its numbers, its LaTeX and its one-column charts."""

import csv
import io
import re
import shutil
import subprocess
from dataclasses import replace
from itertools import pairwise

import pytest
from experiments.test_report_tables import BASE, OTHER, comparisons, paper_table
from matplotlib.text import Text
from staged_runs import settings_id, stage_manifest, stage_run
from support import result

import openwater
from openwater import datasets
from openwater.config.composing import Configs
from openwater.errors import OpenwaterError
from openwater.experiments.report import chart_style
from openwater.experiments.report.analyses import analyse_runs
from openwater.experiments.report.breakdowns import Band, Breakdown
from openwater.experiments.report.charts import Charts
from openwater.experiments.report.comparison_tables import classes_sheet, differences_sheet, results_sheet
from openwater.experiments.report.latex import to_latex
from openwater.experiments.report.measures import ACCURACY
from openwater.experiments.report.notation import Notation
from openwater.experiments.report.published import published_sheet
from openwater.experiments.report.table_formats import Cell, Column, Sheet, to_csv, to_markdown
from openwater.experiments.sweeps.tables import Row, Table, load_tables

FEW = ["AP", "AP50", "params"]
OWN_LATEX = r"Ours$_{\alpha}$~\textit{et al.}"


@pytest.fixture(scope="module")
def scenes():
    return datasets.synthetic(limit=5)


@pytest.fixture(scope="module")
def runs(tmp_path_factory, scenes):
    folder = tmp_path_factory.mktemp("runs")
    for arguments, skill in ((BASE, 0.5), (OTHER, 0.9)):
        for seed in range(2):
            stage_run(folder, scenes, arguments, seed, skill)
    table = Table("t", [Row("base_1 & co"), Row("ours", latex=OWN_LATEX)], "Title", "base_1 & co")
    stage_manifest(folder, table, [settings_id(scenes, row) for row in (BASE, OTHER)])
    return folder


@pytest.fixture(scope="module")
def table(runs):
    (comparison,) = comparisons(runs)
    return comparison


def mean_of_base(runs, *keys):
    values = [result(folder)["metrics"] for folder in runs.glob("yolo11n-*")]
    for key in keys:
        values = [value[key] for value in values]
    return sum(values) / len(values)


def analysed(table, cache):
    return analyse_runs([run for entry in table.entries for run in entry.runs], cache)


def records(sheet):
    return list(csv.DictReader(io.StringIO(to_csv(sheet))))


@pytest.mark.parametrize(
    ("notation", "score", "difference"),
    [
        (Notation(), "43.5", "−1.3"),
        (Notation(decimals=0), "43", "−1"),
        (Notation(decimals=2), "43.46", "−1.26"),
        (Notation(percent=False), "0.435", "−0.013"),
        (Notation(percent=False, decimals=1), "0.4", "+0.0"),
    ],
)
def test_scores_are_written_in_the_chosen_notation(notation, score, difference):
    assert (notation.text(0.43462), notation.signed(-0.0126)) == (score, difference)


@pytest.mark.parametrize("percent", [True, False])
def test_the_chosen_columns_are_shown_and_csv_keeps_whole_fractions(runs, table, percent):
    table, ap = replace(table, notation=Notation(percent)), mean_of_base(runs, "AP")
    sheet = results_sheet(table, ["params", "AP", "AP75"])
    assert [column.heading for column in sheet.columns] == ["Method", "DBSPPF", "Params (M)", "AP", "AP75"]
    assert [cell.text for cell in sheet.rows[0][2:4]] == [
        "1.50",
        f"{100 * ap:.1f}" if percent else f"{ap:.3f}",
    ]
    assert float(records(sheet)[0]["COCO: AP"]) == pytest.approx(ap, abs=1e-12)
    for text in (to_markdown(sheet, "T"), to_latex(sheet, "T")):
        assert ("in percent" in text) == percent
        assert "over 2 seeds" in text
        assert "FPS" not in text
    assert [column.heading for column in differences_sheet(table, FEW).columns[1:]] == ["Δ AP", "Δ AP50"]
    assert differences_sheet(table, ["params"]) is None


def test_published_figures_gain_no_decimals():
    table = replace(paper_table("mfef_table3"), notation=Notation(decimals=3))
    sheet = published_sheet(table, ["mAP50", "AP"])
    assert [cell.text for cell in sheet.rows[0][2:]] == ["50.000", "66.1"]


def test_classes_go_across_the_columns_and_down_the_csv(runs, table, scenes):
    sheet = classes_sheet(table, scenes.split("val"), FEW)
    assert [column.heading for column in sheet.columns] == ["Metric", "Method", *table.classes]
    assert [row[0].text for row in sheet.rows] == ["AP", "", "AP50", "", "Objects"]
    ap50 = mean_of_base(runs, "per_class", "boat", "AP50")
    assert sheet.rows[2][2 + table.classes.index("boat")].text == f"{100 * ap50:.1f}"
    (line,) = (line for line in records(sheet) if (line["Class"], line["Row"]) == ("boat", "base_1 & co"))
    assert float(line["COCO: AP50"]) == pytest.approx(ap50)


def test_latex_has_a_label_and_takes_one_column_when_it_fits(table):
    narrow, wide = (to_latex(results_sheet(table, columns), "T", "t-results") for columns in (FEW, None))
    assert r"\begin{table}" in narrow
    assert r"\begin{table*}" in wide
    assert r"\label{tab:t-results}" in narrow
    assert not re.search("Row|Papers", wide)


def test_decimal_points_line_up_beside_spreads_of_other_lengths():
    cells = [Cell("77.5", detail="± 31.8"), Cell("8.0", detail="± 0.5"), Cell("150")]
    text = to_latex(Sheet("t", "T", [Column("AP")], [[cell] for cell in cells]), "T")
    assert text.count(r"\phantom{\scriptsize $\pm$31.8}") == 2


@pytest.mark.parametrize(
    ("columns", "explained"), [(["AP"], []), (["mAP50"], ["YOLO"]), (["R_FA1"], ["false alarms"])]
)
def test_a_table_explains_its_own_headings(table, columns, explained):
    for sheet in (results_sheet(table, columns), differences_sheet(table, columns)):
        notes = " ".join(sheet.footnotes)
        assert [words for words in ("YOLO", "false alarms") if words in notes] == explained


@pytest.mark.parametrize(
    ("precisions", "expected"),
    [
        (["fp32"] * 2, []),
        (["bf16"] * 2, ["Trained in bf16 mixed precision, not in fp32."]),
        (["fp32", "fp16"], ["Not trained in the same precision: fp32 for base_1 & co; fp16 for ours."]),
    ],
)
def test_results_say_which_rows_trained_in_mixed_precision(runs, precisions, expected):
    (table,) = comparisons(runs)
    for entry, precision in zip(table.entries, precisions, strict=True):
        for run in entry.runs:
            run.result["training"]["precision"] = precision
    assert [note for note in results_sheet(table).notes if "precision" in note] == expected


def test_the_chart_of_differences_has_the_chosen_scores(table, tmp_path):
    charts = Charts(table, analysed(table, tmp_path))
    figure = charts.differences(["AP75", "params", "AP50_8-16"]).figure
    assert [axes.get_xlabel() for axes in figure.axes] == ["Δ AP75 (%)", "Δ AP50 8–16 px (%)"]
    assert charts.differences(["params"]) is None


@pytest.mark.parametrize("bins", [4, 5, 8])
def test_the_names_of_bins_do_not_collide_in_one_column(table, tmp_path, monkeypatch, bins):
    def measure(figure):
        figure.draw_without_rendering()
        labels = figure.axes[0].get_xticklabels()
        boxes = [label.get_window_extent() for label in labels]
        assert labels[0].get_rotation() or not any(left.overlaps(right) for left, right in pairwise(boxes))
        assert figure.get_tightbbox().x0 > -0.01
        return b""

    monkeypatch.setattr(chart_style, "_to_pdf", measure)
    figures = {entry: entry.spread(ACCURACY["AP"]) for entry in table.entries}
    part = Breakdown("Size (px)", "AP", [Band("16–32", 8888, figures)] * bins)
    with chart_style.report_style():
        assert chart_style.render(Charts(table, analysed(table, tmp_path)).breakdown([part])).panels


def test_only_a_rows_own_latex_is_left_unescaped(table):
    sheet = results_sheet(table)
    assert f"\n{{{OWN_LATEX}}} & " in to_latex(sheet, "T")
    assert r"base\_1 \& co & " in to_latex(sheet, "T")
    assert "alpha" not in to_markdown(sheet, "T") + to_csv(sheet)


def test_a_table_taller_than_a_page_continues_in_another_float(table):
    sheet = results_sheet(table, FEW)
    text = to_latex(replace(sheet, rows=sheet.rows * 40), "T")
    assert [text.count(part) for part in (r"\toprule", r"\label", "in percent", OWN_LATEX)] == [2, 1, 1, 40]


@pytest.mark.parametrize(
    ("latex", "message"),
    [
        (r"'\textbf{A}~\cite{b} 5\% $x_1$ \{'", None),
        (r'"\textbf{A}"', "single quotes"),
        (r"'\textbf{A'", "without its pair"),
        ("'}A{'", "without its pair"),
        ("'5% more'", "bare %"),
        (r"'A \\ B'", "line break"),
        ("[a]", "single quotes"),
    ],
)
def test_latex_that_would_break_its_table_is_refused(tmp_path, latex, message):
    (tmp_path / "sweep").mkdir()
    (tmp_path / "sweep" / "mine.yaml").write_text(f"rows:\n  - label: A\n    latex: {latex}\n")
    if message:
        with pytest.raises(OpenwaterError, match=message):
            load_tables(Configs((tmp_path,)), "mine")
    else:
        assert load_tables(Configs((tmp_path,)), "mine")[0].rows[0].latex == latex[1:-1]


def test_lines_differ_without_colour(table, tmp_path):
    entries = [replace(table.entries[0], row=Row(str(number))) for number in range(10)]
    many = replace(table, entries=entries, baseline=entries[0])
    charts = Charts(many, analysed(table, tmp_path))
    for drawing in (charts.training(), charts.precision_recall()):
        lines = drawing.figure.axes[0].lines
        assert len({line.get_marker() for line in lines}) == 10
        assert len({str(line._unscaled_dash_pattern) for line in lines}) == 10


def test_a_panel_alone_has_its_labels_and_legend_inside_one_column(table, tmp_path, monkeypatch):
    panels = []

    def measure(figure):
        texts = [text for text in figure.findobj(Text) if text.get_text()]
        assert min(text.get_fontsize() for text in texts) >= 8
        figure.draw_without_rendering()
        (left, bottom), (right, top) = figure.get_tightbbox().get_points()
        assert min(left, bottom, figure.get_figwidth() - right, figure.get_figheight() - top) > -0.01
        shown = [axes for axes in figure.axes if axes.get_visible()]
        names = [text.get_text() for text in shown[-1].get_yticklabels()]
        panels.append((figure.get_figwidth(), len(shown), names, len(figure.legends[0].get_texts())))
        return b""

    monkeypatch.setattr(chart_style, "_to_pdf", measure)
    with chart_style.report_style():
        rendered = chart_style.render(Charts(table, analysed(table, tmp_path)).per_class())
    assert [name for name, _ in rendered.panels] == ["P", "R", "AP"]
    assert panels[1:] == [(3.25, 1, table.classes, 2)] * 3


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ["pdflatex", "pdftotext"])), reason="needs LaTeX and poppler")
@pytest.mark.parametrize("columns", [FEW, None])
def test_a_two_column_paper_compiles_with_nothing_too_wide(runs, tmp_path, columns):
    output = openwater.report(runs=runs, output=tmp_path, columns=columns, examples=0).path
    tables, charts = sorted(output.glob("tables/*.tex")), sorted(output.glob("figures/*-*-*.pdf"))
    lines = [
        r"\documentclass[twocolumn]{article}\usepackage{amssymb,booktabs,graphicx}",
        r"\setlength{\textwidth}{6.875in}\setlength{\columnsep}{0.3125in}\begin{document}",  # as CVPR's
        *(rf"Table~\ref{{tab:{path.stem}}}.\input{{tables/{path.name}}}\clearpage" for path in tables),
        *(rf"\noindent\includegraphics{{figures/{path.name}}}\par" for path in charts),
        r"\end{document}",
    ]
    (output / "paper.tex").write_text("\n".join(lines))
    for _ in range(2):
        log = subprocess.check_output(["pdflatex", "-halt-on-error", "paper.tex"], cwd=output).decode()
    assert not re.search(r"Overfull \\hbox|too large|undefined|multiply", log)
    printed = subprocess.check_output(["pdftotext", "paper.pdf", "-"], cwd=output, encoding="utf-8")
    assert "et al." in printed
    assert "Precision (%)" in printed


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("name", ["mfef_table3", "mfef_table6", "openwater_ablation"])
def test_no_table_is_cut_off_at_1300_px(tmp_path, scenes, name):
    (table,) = load_tables(Configs(), name)
    for row in table.rows:
        for seed in () if row.not_built else (0, 1):
            stage_run(tmp_path, scenes, tuple(row.arguments()), seed)
    stage_manifest(tmp_path, table, [settings_id(scenes, row.arguments()) for row in table.rows])
    page = openwater.report(runs=tmp_path, examples=0).page
    script = """<script>document.title = innerWidth + ":" + [...document.querySelectorAll(".scroll")]
        .filter(box => box.scrollWidth > box.clientWidth).length</script>"""
    page.write_text(page.read_text(encoding="utf-8") + script, encoding="utf-8")
    options = [
        "--headless",
        "--no-sandbox",
        "--window-size=1300,900",
        f"--user-data-dir={tmp_path / 'browser'}",
    ]
    assert b"<title>1300:0</title>" in subprocess.check_output(
        ["chromium", *options, "--dump-dom", page.as_uri()]
    )
