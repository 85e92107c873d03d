"""No command destroys, runs or gives away what it was not asked to."""

import importlib
import json
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import TINY, train

import openwater
from openwater import datasets
from openwater.building import locate
from openwater.cli.main import main
from openwater.config.composing import Configs
from openwater.data import cache
from openwater.data.indexing import similarity
from openwater.data.samples import DecodedSamples
from openwater.errors import OpenwaterError, holds_password
from openwater.experiments.report.page import Page
from openwater.experiments.sweeps.tables import load_tables
from openwater.files import cache_folder, write_file
from openwater.own_code import users_sources
from openwater.own_modules import own_modules_in

ROOT = Path(__file__).parents[2]
RUN = ROOT / "tests/stored/format1/finished"
DATA = ["data=synthetic", "data.limit=2"]


def write(folder, files):
    for name, text in files.items():
        write_file(folder / name, text)


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".lock")
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def test_clearing_and_eviction_remove_what_we_wrote_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENWATER_CACHE", str(tmp_path))
    names = [
        *("datasets/flights/a.jpg", "datasets/synthetic-202401011200/a.jpg", "datasets/notes.txt"),
        *("thumbnails/a.jpg", f"thumbnails/{'0' * 16}.npy", "compiled/firmware.bin", "verdicts/a.json"),
        *("frames/a.npz", "frames/a.pixels", "frames/b.pixels", "frames/film.partial", "frames/lock"),
    ]
    write(tmp_path, dict.fromkeys(names, "mine"))
    os.utime(tmp_path / "frames/a.npz", (0, 0))
    theirs = contents(tmp_path)

    split = datasets.synthetic(limit=2).split("val")
    list(similarity.near_duplicates([frame.path for frame in split.frames]))
    write_file(cache_folder("compiled") / "kernel.py", "")
    np.save(tmp_path / f"thumbnails/{'a' * 16}.npy", np.zeros((3, 1024), np.float16))  # as 0.1.0 wrote them
    first, second = DecodedSamples(split, 100), DecodedSamples(split, 96)
    budget = 1.5 * cache.bytes_to_build(first) / 1e9
    os.utime(evicted := cache.cache_frames(first, budget).table, (1, 1))
    cache.cache_frames(second, budget)
    assert not evicted.exists()

    assert main(["cache", "clear=true"]) == 0
    assert contents(tmp_path) == theirs


@pytest.mark.parametrize(
    "command",
    [
        ["inspect", *DATA],
        ["convert", *DATA],
        ["report", f"runs={RUN}"],
        ["train", *TINY],
        ["profile", f"weights={RUN}", "speed=false"],
        ["evaluate", f"weights={RUN}", *DATA],
        ["export", f"weights={RUN}"],
        ["predict", f"weights={RUN}", "source=a.jpg"],
    ],
    ids=lambda command: command[0],
)
def test_no_command_writes_into_a_run(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"a.jpg": "", **{f"run/{name}": (RUN / name).read_bytes() for name in contents(RUN)}})
    before = contents(tmp_path)
    assert main([*command, "output=run"]) == 1
    assert "output=" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_inspect_replaces_only_an_inspection(tmp_path):
    for samples in (0, 1):
        assert main(["inspect", *DATA, f"samples={samples}", f"output={tmp_path / 'a'}"]) == 0
    write(tmp_path, {"b/report.html": "mine"})
    before = contents(tmp_path)
    assert main(["inspect", *DATA, f"output={tmp_path / 'b'}"]) == 1
    for output in "ab":
        assert main(["report", f"runs={RUN}", f"output={tmp_path / output}"]) == 1
    assert contents(tmp_path) == before


def test_a_report_keeps_a_table_that_it_did_not_write(tmp_path):
    write(tmp_path, {"tables/a.csv": "mine"})
    page = Page(tmp_path)
    page.files["tables/a.csv"] = "ours"
    with pytest.raises(OpenwaterError, match=r"tables/a\.csv, which is kept"):
        page.write(folder=tmp_path, runs=[], finished=0, notes=[])
    assert contents(tmp_path) == {"tables/a.csv": b"mine"}


TRAP = "open(__file__ + '.ran', 'w').close()\nraise ImportError"


@pytest.fixture
def own_folder(tmp_path):
    files = {
        "my_part.py": "import my_helper\ndef late():\n    import my_late\n    return my_late.VALUE",
        "my_helper.py": "class Thing:\n    pass",
        "my_late.py": "VALUE = 7",
        "my_package/inner.py": "from . import sibling\nVALUE = sibling.VALUE",
        "my_package/sibling.py": "VALUE = 8",
        **dict.fromkeys(["unnamed.py", "yaml.py", "selectors.py"], TRAP),
    }
    write(tmp_path, files)
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]
    assert not list(tmp_path.glob("*.ran"))


def test_only_named_modules_and_their_imports_are_found(own_folder):
    path, environment = list(sys.path), dict(os.environ)
    with own_modules_in([own_folder]):
        assert set(users_sources({"_target_": "my_part.late"})) == {"my_part", "my_helper", "my_late"}
        assert locate("my_package.inner.VALUE") == 8
        assert locate("yaml.safe_load")
        with pytest.raises(ModuleNotFoundError):
            importlib.import_module("unnamed")
    assert (sys.path, dict(os.environ)) == (path, environment)
    with pytest.raises(OpenwaterError, match="Cannot import my_late"):
        locate("my_late.VALUE")


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_child_process_finds_the_same_modules(method, own_folder):
    script = f"""
import multiprocessing, pathlib
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from openwater.building import locate
from openwater.own_modules import own_modules_in
with own_modules_in([pathlib.Path.cwd()]):
    late, thing = locate("my_part.late"), locate("my_part.my_helper").Thing()
    with ProcessPoolExecutor(1, multiprocessing.get_context({method!r})) as pool:
        pool.submit(locate, "os.sep").result()  # every child of ours begins in openwater's code
        assert "Thing" in pool.submit(repr, thing).result()
        assert pool.submit(late).result() == 7
        assert pool.submit(find_spec, "unnamed").result() is None
"""
    subprocess.run([sys.executable, "-P", "-c", script], cwd=own_folder, check=True)


OWN_RECIPE = [ROOT / "train.py", *TINY, "recipe._target_=my_recipe.Own"]


@pytest.mark.parametrize(
    "command",
    [
        ["-m", "openwater", "profile", f"weights={RUN}", "speed=false"],
        [*OWN_RECIPE, "-m", "seed=0,1", "workers=1"],
        pytest.param([*OWN_RECIPE, "trainer.devices=2"], marks=pytest.mark.slow),
        pytest.param([*OWN_RECIPE, "hydra/launcher=submitit_local"], marks=pytest.mark.slow),
    ],
    ids=["module", "sweep", "ranks", "launcher"],
)
def test_a_file_in_the_current_folder_is_not_run_by_a_librarys_optional_import(command, tmp_path):
    write(tmp_path, dict.fromkeys(["dill.py", "optree.py", "yaml.py"], TRAP))
    write(tmp_path, {"my_recipe.py": "from openwater.recipes import SGDRecipe\nclass Own(SGDRecipe): ..."})
    subprocess.run([sys.executable, *command], cwd=tmp_path, check=True)
    assert not list(tmp_path.glob("*.ran"))


@pytest.mark.parametrize(
    "url", ["http://pilot:hunter2@host/a", "http://pilot:a/ b@hunter2@host", "s3://host/a?token=hunter2"]
)
@pytest.mark.parametrize(
    "command",
    [
        ["predict", "source=0", "weights=URL"],
        ["evaluate", "predictions=URL", *DATA],
        ["evaluate", f"weights={RUN}", "name=URL", *DATA],
        ["inspect", "data.root=URL"],
        ["convert", *DATA, "output=URL"],
        ["report", "runs=URL"],
        ["report", "--config-dir", "URL"],
        ["report", "--URL"],
        ["train", *TINY, "neck=URL"],
        ["train", *TINY, "+logger.mirrors=['URL']"],
        ["train", *TINY, "+logger.host=${oc.env:ADDRESS}"],
        ["URL"],
    ],
)
def test_a_password_is_neither_shown_nor_stored(command, url, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ADDRESS", url)
    try:
        status = main([word.replace("URL", url) for word in command])
    except SystemExit as stop:
        status = stop.code
    assert status
    assert "hunter2" not in "".join(capsys.readouterr())
    assert not list(tmp_path.iterdir())


def test_an_error_in_python_shows_no_password():
    with pytest.raises(OpenwaterError) as caught:
        openwater.load("http://pilot:hunter2@host/model.safetensors")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "text", ["https://host:8080/a?page=2", "C:/Users/a@b", "hf-hub:timm/a@main", "/data/a@2x", "http://a/b@c"]
)
def test_an_ordinary_link_or_path_holds_no_password(text):
    assert not holds_password(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("include: [mine]", "includes itself: mine → mine"),
        ("include: [other]", "includes itself: mine → other → mine"),
        ("include: other", "a list of sweeps"),
        (
            "rows:\n- label: a\n  experiment: yolo11n\n  experiment: yolov8s",
            "experiment is given twice.*line 4",
        ),
        ("rows: [{label: a}]\nrows: [{label: b}]", "rows is given twice"),
        ("rows: [{label: a, overrides: [neck=pan, neck=lmfn]}]", "as neck=pan and neck=lmfn"),
        (
            "rows: [{label: a, experiment: yolo11n, overrides: [experiment=yolov8s]}]",
            "experiment is given twice",
        ),
    ],
)
def test_a_sweep_that_contradicts_itself_is_refused(text, message, tmp_path):
    write(tmp_path, {"sweep/mine.yaml": text, "sweep/other.yaml": "include: [mine]"})
    with pytest.raises(OpenwaterError, match=message):
        load_tables(Configs((tmp_path,)), "mine")


def test_a_row_may_merge_another_and_change_a_key(tmp_path):
    write(tmp_path, {"sweep/mine.yaml": "rows: [&a {label: a, experiment: yolo11n}, {<<: *a, label: b}]"})
    (table,) = load_tables(Configs((tmp_path,)), "mine")
    assert [(row.label, row.experiment) for row in table.rows] == [("a", "yolo11n"), ("b", "yolo11n")]


@pytest.mark.parametrize(
    "text", ["epochs: 1\nepochs: 2", "defaults:\n- override /neck: pan\n- override /neck: csfcn"]
)
def test_a_config_with_a_repeated_key_is_refused(text, tmp_path):
    write(tmp_path, {"experiment/mine.yaml": f"# @package _global_\n{text}"})
    with pytest.raises(OpenwaterError, match=r"duplicate key epochs|neck` is given twice"):
        Configs((tmp_path,)).compose("train", ["experiment=mine"])


def test_a_class_number_with_two_names_is_refused(tmp_path):
    assert main(["convert", *DATA, "format=yolo", f"output={tmp_path}"]) == 0
    write(tmp_path, {"data.yaml": "names: {0: swimmer, 1: boat, 1: buoy, 2: a, 3: b, 4: c}"})
    with pytest.raises(OpenwaterError, match="1 is given twice"):
        datasets.folder(tmp_path)


def test_the_last_of_two_arguments_counts_and_the_command_says_so(tmp_path, capsys):
    assert train(tmp_path, "seed=3", "seed=4", "dry_run=true") == 0
    shown = capsys.readouterr().out
    assert "seed is given 2 times" in shown
    assert "seed4" in shown


KILLED_CONVERT = """
import os, pathlib, shutil, sys
from openwater.cli.main import main
owner, name = {place}
real = getattr(owner, name)
setattr(owner, name, lambda *arguments: (real(*arguments), os._exit(9)))
main(sys.argv[1:])
"""


@pytest.mark.parametrize("place", ["shutil, 'copyfile'", "pathlib.Path, 'rename'"])
def test_a_killed_convert_does_not_block_its_rerun(place, tmp_path):
    command = ["convert", *DATA, f"output={tmp_path / 'again'}"]
    assert main([*command[:-1], f"output={tmp_path / 'unbroken'}"]) == 0
    assert (
        subprocess.run([sys.executable, "-c", KILLED_CONVERT.format(place=place), *command]).returncode == 9
    )
    write(tmp_path / "again", {"notes.txt": "mine"})
    assert main(command) == 1
    (tmp_path / "again/notes.txt").unlink()
    write(tmp_path / "again", {".123.partial/images/a.jpg": "as 0.1.0 left it"})
    assert main(command) == 0
    assert contents(tmp_path / "again") == contents(tmp_path / "unbroken")
    assert json.loads(contents(tmp_path / "again")["annotations/instances_val.json"])["images"]
