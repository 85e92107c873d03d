import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import TINY, train

from openwater.cli.main import COMMANDS, main
from openwater.config.composing import Configs
from openwater.config.invocation import read_invocation
from openwater.experiments.sweeps.expansion import expand

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("epoch=3", "There is no key epoch. Did you mean epochs?"),
        ("+epoch=3", "Did you mean epochs?"),
        ("nek=pan", "Did you mean neck?"),
        ("neck=imfnet", "There is no neck called imfnet. Did you mean imffnet"),
        ("experiment=mfef_ful", "Did you mean mfef_full"),
        ("sweep=mfef_table", "Did you mean mfef_table"),
        ("recipe.momentun=0.9", "Did you mean momentum"),
        ("+recipe.momentun=0.9", "Did you mean momentum"),
        ("head.box_loss._target_=openwater.parts.CIOULoss", "Did you mean CIoULoss"),
        ("neck=pan,csfcn", "Add -m"),
        ("-m sweep=mfef_table3 neck=pan", "would mislabel"),
        ("-m sweep=dflm_table1 augmentation=none", "YOLOv8s and + SOM of dflm_table1 are the same run"),
        ("trainer.accumulate_grad_batches=4", "Use recipe.images_per_update"),
        ("+trainer.max_epochs=4", "Use epochs"),
        ("trainer.profilr=simple", "Did you mean profiler"),
        ("trainer.precision=64", "auto, 32, bf16 or 16-mixed"),
        ("image_size=100", "such as 96 or 128"),
        ("neck=cgafusion", "at least 128"),
        ("hydra.run.dir=here", "Runs go to output="),
        ("cuda_graph=true", "needs an NVIDIA GPU"),
        ("image_size=64000", "is at most 8,192"),
        ("working_size=64000", "is at most 8,192"),
        ("experiment=openwater_n batch_size=8 trainer.devices=2", "Use jobs=2"),
        ("epochs=ten", "whole number"),
        ("recipe.lr=fast", "recipe.lr is a number"),
        ("epochs", "key=value"),
        ("data=seadronessee", "data=synthetic"),
    ],
)
def test_a_mistake_gets_one_short_message(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert train("runs", *arguments.split()) == 1
    error = capsys.readouterr().err
    assert message in error
    assert len(error) < 900
    assert not list(tmp_path.glob("runs/*"))


@pytest.mark.parametrize(
    "path", ["/a b/c", "/a,b", "/données", "x(1)", "[a] b", "it's", "C:\\data\\", "${x}", "a=b", "12"]
)
def test_a_path_arrives_as_typed(path):
    invocation = read_invocation("train", [f"data.root={path}", f"output={path}"])
    (table,) = expand(invocation.configs, invocation.overrides, multirun=True).tables
    ((job,),) = table.configs.values()
    assert job.settings.data["root"] == path
    assert job.settings.output == Path(path)


def test_the_multirun_flag_may_stand_between_overrides(tmp_path, capsys):
    arguments = ["experiment=mfef_full", "-m", "neck=imffnet,csfcn,slimneck", *TINY, "dry_run=true"]
    assert main(["train", *arguments, f"output={tmp_path}"]) == 0
    shown = capsys.readouterr().out
    assert all(f"mfef_full-{neck}-seed0" in shown for neck in ("imffnet", "csfcn", "slimneck"))
    assert "hours" in shown
    assert "GB" in shown
    assert not list(tmp_path.iterdir())


def test_a_swapped_part_takes_nothing_from_the_one_it_replaces():
    config, _ = Configs().compose("train", ["experiment=mfef_full", "neck=csfcn"])
    assert set(config.neck) == {"_target_", "levels", "family"}


@pytest.mark.parametrize(
    ("line", "jobs"),
    [
        ("train", None),
        ("profile experiment=mfef_full", None),
        ("train -m neck=pan,csfcn seed=0,1", 4),
        (
            "train sweep=mfef_table3",
            len(Configs().find("sweep", "mfef_table3").read_bytes().split(b"- label")) - 1,
        ),
    ],
)
def test_cfg_shows_each_jobs_resolved_settings(line, jobs, capsys):
    assert main([*line.split(), "--cfg"]) == 0
    shown = capsys.readouterr().out
    assert "${" not in shown
    configs = list(yaml.safe_load(shown).values()) if jobs else [yaml.safe_load(shown)]
    assert len(configs) == (jobs or 1)
    assert all(config["neck"]["levels"] == config["model"]["levels"] for config in configs)


def test_help_imports_nothing_slow():
    script = f"""
import contextlib, sys
from openwater.cli.main import main
for command in {list(COMMANDS)}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert not {{"torch", "numpy", "hydra", "cv2", "pandas"}} & set(sys.modules)
"""
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert all(f"usage: openwater {command}" in shown for command in COMMANDS)


def test_train_py_is_the_train_command():
    finished = subprocess.run([sys.executable, ROOT / "train.py", "nek=pan"], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (1, "Error: There is no key nek. Did you mean neck?\n")


@pytest.mark.parametrize("arguments", [["--cfg", "source=URL"], ["URL"], ["sorce=URL"]])
def test_a_streams_credentials_are_never_shown(arguments, capsys):
    main(
        ["predict", *(word.replace("URL", "rtsp://pilot:secret@drone/live?key=secret") for word in arguments)]
    )
    shown = "".join(capsys.readouterr())
    assert shown
    assert "secret" not in shown
