"""Writing a report's files, and the page that shows them."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from openwater.errors import OpenwaterError
from openwater.experiments.report.chart_style import WIDTH, Drawing, render
from openwater.experiments.report.latex import to_latex
from openwater.experiments.report.table_formats import Sheet, to_csv, to_markdown
from openwater.files import write_file, write_json
from openwater.outputs import check_free

PAGE = "report.html"
WRITTEN = ".written.json"


@dataclass(frozen=True)
class ShownTable:
    sheet: Sheet
    exports: list[tuple[str, str, str]]  # the format's name, the file and its text


@dataclass(frozen=True)
class ShownFigure:
    title: str
    caption: str
    picture: str
    share: float  # of the page's width
    file: str
    charts: list[tuple[str, str]]  # the name and the file of each panel's own PDF


Shown = ShownTable | ShownFigure


@dataclass
class Section:
    slug: str
    title: str
    facts: list[str] = field(default_factory=list)
    finding: str = ""
    items: list[Shown] = field(default_factory=list)  # always in view
    topics: dict[str, list[Shown]] = field(default_factory=dict)  # each can be folded away


class Page:
    def __init__(self, output: Path) -> None:
        self.output = output
        self.sections: list[Section] = []
        self.slugs = Counter[str]()
        self.files: dict[str, str | bytes] = {}  # held back until it is known that none is in the way
        self.earlier = _written_before(output)
        check_free(output, {PAGE} - self.earlier)

    def section(self, name: str, title: str) -> Section:
        self.sections.append(Section(_unused_slug(name, self.slugs, "table"), title))
        return self.sections[-1]

    def add(self, section: Section, *contents: Sheet | Drawing | None) -> list[Shown]:
        """Makes the files of each, and returns what the page needs of them."""
        return [
            self._table(section, content) if isinstance(content, Sheet) else self._figure(section, content)
            for content in contents
            if content is not None
        ]

    def _table(self, section: Section, sheet: Sheet) -> ShownTable:
        title = section.title if sheet.name == "results" else f"{section.title}. {sheet.title}"
        name = f"{section.slug}-{sheet.name}"
        exports = [
            ("Markdown", f"tables/{name}.md", to_markdown(sheet, title)),
            ("CSV", f"tables/{name}.csv", to_csv(sheet)),
            ("LaTeX", f"tables/{name}.tex", to_latex(sheet, title, name)),
        ]
        for _, file, text in exports:
            self.files[file] = text
        return ShownTable(sheet, exports)

    def _figure(self, section: Section, drawing: Drawing) -> ShownFigure:
        share, stem = drawing.figure.get_figwidth() / WIDTH, f"figures/{section.slug}-{drawing.name}"
        pdf, picture, panels = render(drawing)
        self.files[f"{stem}.pdf"] = pdf
        charts, taken = [], Counter[str]()
        for name, panel in panels:
            file = f"{stem}-{_unused_slug(name, taken, 'chart')}.pdf"
            self.files[file] = panel
            charts.append((name, file))
        return ShownFigure(drawing.title, drawing.caption, picture, share, f"{stem}.pdf", charts)

    def write(self, **context: Any) -> Path:
        environment = Environment(
            loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
        )
        page = environment.get_template("report.html.jinja").render(sections=self.sections, **context)
        files = self.files | {PAGE: page}
        check_free(self.output, sorted(files.keys() - self.earlier))
        # The record comes first, so that a report that is killed does not stand in the way of the next.
        write_json(self.output / WRITTEN, sorted(files.keys() | self.earlier))
        for file, content in files.items():
            write_file(self.output / file, content)
        stale = self.earlier - files.keys()  # an earlier report's table would look current
        for path in self.output.glob("*/*"):
            if path.relative_to(self.output).as_posix() in stale:
                path.unlink()
        write_json(self.output / WRITTEN, sorted(files))
        return self.output / PAGE


def _unused_slug(name: str, taken: Counter[str], default: str) -> str:
    """For a file's name, which LaTeX and every file system must accept."""
    stem = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:80] or default
    taken[stem] += 1
    return f"{stem}-{taken[stem]}" if taken[stem] > 1 else stem


def _written_before(output: Path) -> set[str]:
    """The files of an earlier report, which alone may be replaced or removed."""
    record = output / WRITTEN
    try:
        return {PAGE, *json.loads(record.read_bytes())} if record.exists() else set()
    except (OSError, ValueError, TypeError) as error:
        raise OpenwaterError(f"Cannot read {record}: {error}. Choose another output=.") from error
