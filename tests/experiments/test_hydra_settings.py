"""Hydra's own settings, sweep forms and interpolations: each is obeyed, or refused by name."""

import os
import re
from datetime import datetime
from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf
from support import TINY, run_folders, train

import openwater
from openwater import OpenwaterError
from openwater.cli.main import main
from openwater.config.invocation import read_invocation
from openwater.experiments.sweeps.expansion import expand

SLURM = "override /hydra/launcher: submitit_slurm"


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def experiment(text="", *defaults, name="mine"):
    entries = ", ".join(["yolo11n", *defaults, "_self_"])
    write(f"conf/experiment/{name}.yaml", f"# @package _global_\ndefaults: [{entries}]\n{text}")
    return f"experiment={name}"


def request(*words, multirun=True, **keys):
    invocation = read_invocation("train", words, keywords=keys)
    return expand(invocation.configs, invocation.overrides, multirun)


def jobs(*words, **keys):
    return [job for table in request(*words, **keys).tables for row in table.configs.values() for job in row]


@pytest.fixture
def submitted(tmp_path, monkeypatch):
    """The options of the script that reaches a stand-in for sbatch, which then refuses it."""
    for name, body in {"sbatch": f'cp "$1" "{tmp_path}/submitted"; exit 1', "srun": "exit 1"}.items():
        write(f"bin/{name}", f"#!/bin/sh\n{body}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def submit(*words):
        assert train("runs", "trainer.accelerator=auto", *words) == 1
        assert run_folders("runs") == []  # nothing trained here
        return dict(re.findall(r"#SBATCH --([\w-]+)=(.*)", Path("submitted").read_text()))

    return submit


def test_a_launcher_in_an_experiment_submits_with_sound_resources(submitted):
    options = submitted(experiment("hydra: {launcher: {partition: sea}}", SLURM), "trainer.devices=2")
    expected = {"partition": "sea", "job-name": "mine", "time": "1440", "mem": "64GB"}
    assert options.items() >= (expected | {"cpus-per-task": "16", "gpus-per-node": "2"}).items()


def test_the_users_own_resources_replace_the_defaults(submitted):
    own = "timeout_min: 60\ngres: 'gpu:a100:1'\nmem_per_cpu: 2G\ncpus_per_task: null"
    write("conf/hydra/launcher/ours.yaml", f"defaults: [submitit_slurm]\n{own}")
    options = submitted("hydra/launcher=ours", "hydra.job.name=buoys", "-m", "seed=0,1")
    assert options.items() >= {"time": "60", "gres": "gpu:a100:1", "job-name": "buoys"}.items()
    assert not {"mem", "gpus-per-node", "cpus-per-task"} & set(options)


def test_a_launcher_is_found_in_any_group_file_and_in_rows():
    write("conf/model/far.yaml", f"# @package _global_\ndefaults: [yolo11n, _self_, {SLURM}]")
    write("conf/sweep/rows.yaml", "rows: [{label: a, overrides: [hydra/launcher=submitit_slurm]}]")
    for words in (["model=far"], ["sweep=rows"]):
        assert request(*words).hydra.launcher["max_num_timeout"] == 100
    assert request(experiment("", SLURM), "hydra/launcher=basic").hydra.launcher is None


def test_sweeper_params_are_swept_unless_the_command_gives_the_key(capsys):
    chosen = experiment("hydra:\n  sweeper:\n    params:\n      neck: pan,csfcn\n      epochs: range(1,3)")
    found = [(job.choices["neck"], job.settings.epochs) for job in jobs(chosen)]
    assert found == [("pan", 1), ("pan", 2), ("csfcn", 1), ("csfcn", 2)]
    assert [job.settings.epochs for job in jobs(chosen, "epochs=7")] == [7, 7]
    assert main(["train", chosen, "--cfg"]) == 0
    assert "used only with -m" in capsys.readouterr().out


def test_the_multirun_mode_is_as_the_flag(capsys):
    chosen = experiment("hydra: {mode: MULTIRUN, sweeper: {params: {seed: '3,4'}}}")
    assert train("runs", chosen, "dry_run=true") == 0
    assert "0 of 2 runs finished" in capsys.readouterr().out
    with pytest.raises(OpenwaterError, match=r"openwater\.sweep"):
        openwater.train(chosen)


def test_a_job_sees_the_environment_that_its_file_sets(monkeypatch):
    seen = []
    monkeypatch.setattr(
        "openwater.experiments.sweeps.launch.run_job", lambda *_: seen.append(os.environ["SEA"]) or True
    )
    train("${oc.env:SEA}", experiment("hydra: {job: {env_set: {SEA: calm}}}"))
    assert seen == ["calm"]
    assert "SEA" not in os.environ
    assert jobs("experiment=mine", "output=${oc.env:SEA}")[0].settings.output == Path("calm")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("run: {dir: there}", r"hydra\.run\.dir .* output="),
        ("sweep: {subdir: there}", r"hydra\.sweep\.subdir .* output="),
        ("searchpath: ['file://there']", r"hydra\.searchpath .*--config-dir"),
        ("job: {chdir: true}", r"hydra\.job\.chdir"),
        ("job: {env_copy: [NO_SUCH_VARIABLE]}", r"env_copy names 'NO_SUCH_VARIABLE'"),
        ("verbose: true", r"hydra\.verbose"),
        ("job_logging: {root: {level: DEBUG}}", r"hydra\.job_logging\.root\.level"),
        ("callbacks: {mine: {_target_: a.B}}", r"hydra\.callbacks\.mine"),
        ("sweeper: {max_batch_size: 2}", r"hydra\.sweeper\.max_batch_size"),
        ("sweeper: {_target_: hydra_plugins.ax.AxSweeper}", "AxSweeper is not supported"),
        ("launcher: {partition: sea}", "partition"),
        ("lancher: {partition: sea}", "lancher"),
    ],
)
def test_any_other_setting_in_a_file_is_refused_by_name(text, message):
    with pytest.raises(OpenwaterError, match=message):
        request(experiment(f"hydra: {{{text}}}"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("hydra.searchpath=[there]", "--config-dir"),
        ("hydra/job_logging=stdout", r"hydra\.job_logging"),
        ("hydra/launcher=submitit_slurm hydra.launcher.nodes=2", "nodes must be 1"),
        (
            "hydra/launcher=submitit_slurm hydra.launcher.partion=a",
            r"Did you mean hydra\.launcher\.partition",
        ),
        ("hydra/launcher=basic,submitit_local", "cannot be swept"),
        ("experiment=yolo11n,far", "differ in hydra/launcher"),
        ("sweep=mixed", "row b: .* differ in hydra/launcher"),
        ("sweep=swept", r"row a: hydra\.sweeper"),
        ("sweep=moved", r"row a: hydra\.run\.dir"),
        ("neck=glob(zz*)", "matches nothing"),
        ("epochs=glob(*)", "epochs is none"),
        ("neck=sort(glob(*))", "sort"),
        ("seed=range(0)", "has no values"),
        ("seed=range(0,3,0)", "Cannot expand"),
        ("seed=range(1000000000)", "more than 10,000"),
        ("epochs=range(1,999) batch_size=range(1,999)", "at most 10,000"),
        ("recipe.lr=interval(0,1)", "hydra/sweeper=optuna"),
        ("neck=null", "no neck called null"),
        ("output=${oc.env:NO_SUCH_VARIABLE}/runs", "output has no value.*NO_SUCH_VARIABLE"),
        ("output=${hydra:runtime.output_dir}/runs", r"hydra\.runtime\.output_dir is not used"),
        ("output=runs/${hydra:job.num}", r"hydra\.job\.num is not known"),
        ("output=${nwo:%H}", "nwo"),
    ],
)
def test_a_command_that_cannot_be_obeyed_is_refused(words, message):
    experiment("", SLURM, name="far")
    experiment("hydra: {sweeper: {params: {seed: '0,1'}}}", name="seeds")
    write("conf/sweep/mixed.yaml", "rows: [{label: a}, {label: b, experiment: far}]")
    write("conf/sweep/swept.yaml", "rows: [{label: a, experiment: seeds}]")
    write("conf/sweep/moved.yaml", "rows: [{label: a, overrides: [hydra.run.dir=there]}]")
    with pytest.raises(OpenwaterError, match=message):
        request(*words.split())


def test_settings_that_already_hold_are_accepted():
    assert jobs(experiment("hydra: {job: {chdir: false}, output_subdir: null, mode: RUN}"))


def test_another_command_says_that_it_uses_no_launcher(capsys):
    assert main(["profile", experiment("", SLURM), "--cfg"]) == 0
    assert "Only train uses hydra.launcher" in capsys.readouterr().out


def test_glob_picks_from_our_files_and_the_users():
    write("conf/pooling/sppf_mine.yaml", "defaults: [sppf]")
    found = [job.choices["pooling"] for job in jobs("pooling=glob(sppf_*,exclude=*relu)")]
    assert found == ["sppf_lska", "sppf_mine"]
    assert [one.table.name for one in request("sweep=glob(dem?)").tables] == ["demo"]


def test_sorted_tagged_and_shuffled_values():
    def seeds(values):
        return [job.settings.seed for job in jobs(f"seed={values}")]

    assert seeds("sort(1,3,2,reverse=true)") == [3, 2, 1]
    assert seeds("tag(mine,range(0,6,2))") == [0, 2, 4]
    assert seeds("int(choice(1.0,2.0))") == [1, 2]
    shuffled = seeds("shuffle(range(6))")
    assert seeds("shuffle(range(6))") == shuffled != sorted(shuffled) == list(range(6))
    assert [job.settings.data["root"] for job in jobs("data.root=choice(/a,b)")] == ["/a", "b"]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("${oc.env:SEA}/é, (2)", "/calm sea/é, (2)"),
        ("${oc.env:NO_SUCH_VARIABLE,here}/${x}", "here/${x}"),
        ("runs/${seed}-${model.width}", "runs/0-0.25"),
        ("runs/${hydra:runtime.choices.model}", "runs/yolo11n"),
        ("C:\\runs\\${seed}\\${x}", "C:\\runs\\0\\${x}"),
        ("real ${seed}/${epochs", "real ${seed}/${epochs"),
    ],
)
def test_a_path_is_interpolated_unless_it_really_has_that_name(typed, expected, monkeypatch):
    monkeypatch.setenv("SEA", "/calm sea")
    Path("real ${seed}").mkdir()
    (job,) = jobs(f"data.root={typed}", output=typed)
    assert (job.settings.data["root"], job.settings.output) == (expected, Path(expected))
    if "seed" not in typed and "hydra" not in typed:
        assert read_invocation("report", [f"runs={typed}"]).config()["runs"] == expected


def test_now_is_one_moment_for_all_jobs_of_a_command():
    before = datetime.now()
    (output,) = {
        job.settings.output for job in jobs("output=${now:%Y-%m-%dT%H:%M:%S.%f}", "epochs=1,2", "seed=0,1")
    }
    assert before < datetime.fromisoformat(output.name) < datetime.now()
    assert (
        OmegaConf.create({"at": "${now:%Y-%m-%dT%H:%M:%S.%f}"}).at > output.name
    )  # the host's clock goes on


def test_a_hydra_application_can_call_us_and_keeps_its_own_hydra(tmp_path):
    write("app/config.yaml", "a: 1")
    with initialize_config_dir(str(tmp_path / "app"), version_base="1.3"):
        theirs = GlobalHydra.instance().hydra
        assert jobs(*TINY)
        assert GlobalHydra.instance().hydra is theirs
        config = compose("config", ["hydra/launcher=submitit_slurm"], return_hydra_config=True)
    assert config.hydra.launcher.timeout_min == 60


def test_a_row_that_asks_for_pretraining_can_go_without_and_says_so():
    (table,) = request("sweep=openwater_ablation", "backbone.pretrained=false").tables
    label = "Pretrained MobileNetV4 (backbone.pretrained=false)"
    assert table.table.rows[-1].label == label
    assert table.configs[label][0].settings.backbone["pretrained"] is False
