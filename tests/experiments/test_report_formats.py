import csv
import html
import io
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from openwater.experiments.report.latex import to_latex
from openwater.experiments.report.table_formats import Cell, Column, Sheet, to_csv, to_markdown

NAMES = [
    "+ DySample",
    "[66]",
    "*starred*",
    "life_saving_appliances",
    "_x_ | `y` <b>z</b> &amp; ~~w~~",
    r"50% $a^b$ #1 {c} \input{d} --flag",
    "![a](b) é",
]


def sheet(names, **more):
    columns = [
        Column("Row", kind="text"),
        Column("P2–P4", "a_b", kind="switch"),
        Column("Δ AP", "≥ 96²", ("", "sd")),
    ]
    figures = [Cell("✓", (1,)), Cell("−0.123", (-0.12345, 0.01), "± 0.010", "best")]
    return Sheet("results", "Results", columns, [[Cell.plain(name), *figures] for name in names], **more)


def test_markdown_renders_every_name_as_it_is():
    text = to_markdown(sheet(NAMES, notes=[f"{name} lacks seed 1." for name in NAMES]), "<i>T</i>")
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    assert [
        html.unescape(cell) for cell in re.findall(r'<td style="text-align:left">([^<]*)</td>', page)
    ] == NAMES
    assert [html.unescape(note) for note in re.findall(r"<p>([^<]*) lacks seed 1.</p>", page)] == NAMES
    assert "<i>" not in page
    assert "| + DySample |" in text
    assert "| life_saving_appliances |" in text


def test_csv_keeps_figures_whole_and_formulas_inert():
    formulas = ["=1+1", "@SUM(A1)", "+SUM(A1)", "-2+3", "\t=1", "+ cmd|' /C x'!A0"]
    labels = ["+ DySample", "+ CMFFM (MFEF-YOLO)", 'a,"b"']
    headings, *rows = csv.reader(io.StringIO(to_csv(sheet(formulas + labels))))
    assert headings == ["Row", "a_b: P2–P4", "≥ 96²: Δ AP", "≥ 96²: Δ AP sd"]
    assert not any(row[0].startswith(tuple("=+-@\t")) for row in rows)
    assert [row[0] for row in rows[: len(formulas)]] == [f"'{formula}" for formula in formulas]
    assert [row[0].strip() for row in rows[len(formulas) :]] == labels
    assert rows[0][1:] == ["1", "-0.12345", "0.01"]


def test_latex_escapes_names():
    lines = to_latex(sheet(NAMES), "T").splitlines()
    assert lines[lines.index(r"\midrule") + 2].startswith("{[}66{]} & ")
    escaped = r"50\% \$a\textasciicircum{}b\$ \#1 \{c\} \textbackslash{}input\{d\} -{}-flag & "
    assert any(line.startswith(escaped) for line in lines)


@pytest.mark.slow
@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and poppler"
)
def test_latex_compiles_and_prints_the_names(tmp_path):
    table = to_latex(sheet(NAMES, notes=["≈ † 90° ×"], warning="Not comparable: 5%."), "A_B")
    narrow = sheet(NAMES)
    table += to_latex(
        replace(narrow, columns=narrow.columns * 3, rows=[row * 3 for row in narrow.rows]), "Wide"
    )
    document = rf"\documentclass{{article}}\usepackage{{amssymb,booktabs,graphicx}}\begin{{document}}{table}"
    (tmp_path / "paper.tex").write_text(document + r"\end{document}", encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True)
    printed = subprocess.check_output(
        ["pdftotext", "-layout", "paper.pdf", "-"], cwd=tmp_path, encoding="utf-8"
    )
    for text in (
        "+ DySample",
        "[66]",
        "*starred*",
        "<b>z</b> &amp;",
        r"#1 {c} \input{d} --flag",
        "comparable: 5%",
    ):
        assert text in printed
