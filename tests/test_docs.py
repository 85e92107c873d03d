"""The manual's commands compose, and its links lead somewhere."""

import contextlib
import io
import re
import shlex
from pathlib import Path

import pytest

from openwater.cli.main import COMMANDS, main
from openwater.config.invocation import read_invocation
from openwater.experiments.sweeps.expansion import expand

ROOT = Path(__file__).parents[1]
FILES = [ROOT / "README.md", ROOT / "benchmarks" / "README.md", *ROOT.glob("docs/*.md")]
PAGES = {page: page.read_text(encoding="utf-8") for page in FILES}


def help_text(command):
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        main([command, "--help"])
    assert f"openwater {command}" in printed.getvalue()
    return printed.getvalue()


def documented_commands():
    """Apart from the guide to one's own parts, whose commands another test runs beside its files."""
    texts = [text for page, text in PAGES.items() if page.name != "extending.md"]
    texts += [help_text(command) for command in COMMANDS]
    joined = "\n".join(texts).replace("\\\n", " ").replace("python train.py", "openwater train")
    return sorted(set(re.findall(rf"^ *openwater ((?:{'|'.join(COMMANDS)})\b.*)", joined, re.MULTILINE)))


@pytest.mark.parametrize("line", documented_commands())
def test_a_documented_command_composes(line):
    command, *words = shlex.split(line, comments=True)
    if command == "list":  # which has no config
        assert main([command, *words]) == 0
        return
    invocation = read_invocation(command, [word for word in words if word != "-m"])
    if command == "train":
        assert expand(invocation.configs, invocation.overrides, "-m" in words).tables
    else:
        assert invocation.config()


def test_every_command_is_documented():
    assert {line.split()[0] for line in documented_commands()} == set(COMMANDS)


def test_links_lead_to_pages_and_headings():
    broken = []
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / name).resolve() if name else page
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
            anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
            if not target.exists() or anchor not in {"", *anchors}:
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert [
        page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in PAGES[ROOT / "README.md"]
    ] == []
