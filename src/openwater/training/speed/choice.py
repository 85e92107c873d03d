"""Choosing a run's plan: which ones to try, for how long, and which of those that pass to keep."""

import hashlib
import json
import logging
import math
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from filelock import FileLock

from openwater.data.batches import EvaluationBatches, TrainingBatches
from openwater.files import cache_folder, write_json
from openwater.hardware import device_name
from openwater.inference.weights import ModelCard
from openwater.models.detector import Detector
from openwater.training.recipe import Recipe
from openwater.training.speed.compilation import missing_tool
from openwater.training.speed.plan import StepPlan
from openwater.training.speed.rehearsal import Script, write_windows
from openwater.training.speed.trial import Case, Outcome, Trial

log = logging.getLogger(__name__)

LEAST_GAIN = 1.15
SHARE_OF_RUN = 0.1  # that the trial may take
LEAST_BATCHES = 2000  # a trial costs about as much as 200 plain ones
COMPILING_SECONDS = 150  # that a prototype of YOLO11n took on an H100
LONGEST_CHECK = 1800  # seconds for one plan, also if it was asked for and so has no share to keep to
LARGEST_STACK = 8
MEMORY_SHARE = 0.85  # the rest is for the optimiser, the EMA and cuDNN's tuning
LIBRARIES = ("torch", "torchvision", "timm", "transformers", "triton")


@dataclass(frozen=True)
class StepRequest:
    """What the user asked for, and the job that it is for."""

    precision: str
    cuda_graph: bool | Literal["auto"]
    compile: bool | Literal["auto"]
    batches_at_once: int | Literal["auto"]

    detector: Detector
    card: ModelCard
    recipe: Recipe
    train: TrainingBatches
    val: EvaluationBatches
    inputs: dict[str, Any]  # digests of the data, the starting weights and the user's code

    device: torch.device
    ranks: int
    jobs_on_device: int
    deterministic: bool | str | None
    epochs_left: int

    @property
    def largest_stack(self) -> int:
        """No more batches than a device has of an update. Unasked, a number that divides them."""
        per_update = max(self.recipe.batches_per_update // self.ranks, 1)
        if self.batches_at_once != "auto":
            return min(self.batches_at_once, per_update)
        return _divisors(per_update, LARGEST_STACK)[0]

    @property
    def images_left(self) -> float:
        return self.epochs_left * len(self.train.samples) / self.ranks

    @property
    def demands(self) -> dict[str, Any]:
        """The speed-ups that are wanted whatever they gain."""
        wanted: dict[str, Any] = {
            key: True for key in ("cuda_graph", "compile") if getattr(self, key) is True
        }
        if self.batches_at_once != "auto" and self.largest_stack > 1:
            wanted["batches_at_once"] = self.largest_stack
        return wanted


class Verdict(NamedTuple):
    plan: StepPlan
    explanation: str  # the plan and its gain, or why there is none


def choose_plan(request: StepRequest) -> Verdict:
    plain = StepPlan(request.precision)
    if (obstacle := _obstacle_to_auto(request)) and not request.demands and request.precision != "fp16":
        plan, explanation = plain, f"{plain}, since {obstacle}."
    else:
        file = cache_folder("verdicts") / f"{_conditions_digest(request)}.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        # Seeds that start together wait for the first one's verdict.
        with FileLock(file.with_suffix(".lock")):
            plan, explanation = _Search(request, file).run()
    is_as_asked = plan.precision == request.precision and request.demands.items() <= plan.speed_ups.items()
    log.log(logging.INFO if is_as_asked else logging.WARNING, f"Training step: {explanation}")
    return Verdict(plan, explanation)


def _obstacle_to_auto(request: StepRequest) -> str | None:
    if request.device.type != "cuda":
        return "speed-ups are tried unasked only on an NVIDIA GPU"
    if request.deterministic:
        return "a choice made by timing would not be deterministic"
    if "auto" not in (request.cuda_graph, request.compile, request.batches_at_once):
        return "no speed-up is left to auto"
    return None


class _Search:
    """Adds one speed-up at a time to the best plan so far. Outcomes are kept in `file` for later jobs."""

    def __init__(self, request: StepRequest, file: Path) -> None:
        self.request, self.file = request, file
        stored = json.loads(file.read_bytes()) if file.exists() else {}
        self.known = {name: Outcome(**fields) for name, fields in stored.items()}
        self.memory_room = _memory_room(request)
        self.trial = Trial(self._case)
        self.passed: dict[StepPlan, Outcome] = {}
        self.rejections: dict[str, str] = {}  # what is not used → why
        self.spent = 0.0  # stored outcomes count too, so that a second seed stops where the first did
        self.paid = 0.0
        self.is_long = request.images_left / request.recipe.batch_size >= LEAST_BATCHES

    def run(self) -> tuple[StepPlan, str]:
        request = self.request
        with self.trial:
            plain = StepPlan(request.precision)
            if not (self.is_long or request.demands or plain.precision == "fp16" or str(plain) in self.known):
                return plain, f"{plain}, since this run is too short to repay a trial of the speed-ups."
            if not self._passes(plain, plain.precision, LONGEST_CHECK) and plain.precision == "fp16":
                plain = StepPlan("fp32")
                self._passes(plain, plain.precision, LONGEST_CHECK)
            if plain not in self.passed:
                return plain, f"{plain}, since no trial could be run: {self.rejections[plain.precision]}."
            for key in ("cuda_graph", "batches_at_once", "compile"):
                self._add(key, plain)
        best = self._best()
        return best, self._explain(best, plain)

    def _add(self, key: str, plain: StepPlan) -> None:
        request, is_demanded = self.request, key in self.request.demands
        if not is_demanded and (getattr(request, key) != "auto" or _obstacle_to_auto(request)):
            return
        if key == "compile" and (tool := missing_tool(request.device)):
            self.rejections[key] = tool
            return
        budget = SHARE_OF_RUN * request.images_left / self.passed[plain].images_per_second
        for plan in self._candidates(key, plain):
            time_left = budget - self.spent if self.is_long else 0
            if key == "compile" and time_left < COMPILING_SECONDS:
                time_left = 0
            if self._passes(plan, key, LONGEST_CHECK if is_demanded else min(time_left, LONGEST_CHECK)):
                self.rejections.pop(key, None)
                return

    def _candidates(self, key: str, plain: StepPlan) -> Iterator[StepPlan]:
        """The most promising first."""
        base, request = max(self.passed, key=self._merit), self.request
        if key != "batches_at_once":
            yield replace(base, **{key: True})  # type: ignore[arg-type]
            if base.batches_at_once > 1 and "batches_at_once" not in request.demands:
                yield replace(base, compile=True, batches_at_once=1)
            return
        for count in _divisors(request.largest_stack, request.largest_stack)[:-1]:
            is_asked = count == request.batches_at_once
            if is_asked or count * self.passed[plain].peak_memory <= (self.memory_room or math.inf):
                yield replace(base, batches_at_once=count)
                outcome = self.known.get(str(replace(base, batches_at_once=count)))
                if not outcome or (outcome.fault and not outcome.ending):
                    return  # a smaller stack would be as wrong, or has no time either
            else:
                self.rejections[key] = "it needs more memory than this job has"

    def _passes(self, plan: StepPlan, subject: str, time_left: float) -> bool:
        outcome = self.known.get(str(plan))
        if time_left > 0 and (not outcome or self._has_better_chance(outcome, time_left)):
            if not self.paid:
                log.info("Checking the training step's speed-ups on this device…")
            outcome = replace(self.trial.run(plan, time_left), memory_room=self.memory_room)
            self.paid += outcome.seconds
            if not (plan.is_plain and outcome.ending):  # whatever stopped that one is no speed-up's doing
                self.known[str(plan)] = outcome
                write_json(self.file, {name: asdict(known) for name, known in self.known.items()})
        if not outcome:
            self.rejections.setdefault(subject, "this run is too short to repay its trial")
            return False
        self.spent += outcome.seconds
        if outcome.fault:
            self.rejections[subject] = outcome.fault
        elif not plan.is_plain and outcome.peak_memory > (self.memory_room or math.inf):
            self.rejections[subject] = "it needs more memory than this job has"
        else:
            self.passed[plan] = outcome
        return plan in self.passed

    def _has_better_chance(self, outcome: Outcome, time_left: float) -> bool:
        if outcome.ending == "memory":
            return (self.memory_room or 0) > 1.25 * (outcome.memory_room or 0)
        return outcome.ending == "timeout" and time_left > 2 * outcome.seconds

    def _merit(self, plan: StepPlan) -> tuple[int, float]:
        demands_met = len(self.request.demands.items() & plan.speed_ups.items())
        return demands_met, self.passed[plan].images_per_second

    def _best(self) -> StepPlan:
        """The fastest, unless it gains too little over the first plan that met as many demands."""
        fastest = max(self.passed, key=self._merit)
        demands_met, speed = self._merit(fastest)
        simplest = next(plan for plan in self.passed if self._merit(plan)[0] == demands_met)
        return fastest if speed >= LEAST_GAIN * self._merit(simplest)[1] else simplest

    def _explain(self, best: StepPlan, plain: StepPlan) -> str:
        speeds = {plan: outcome.images_per_second for plan, outcome in self.passed.items()}
        sentences = [str(best)]
        if not best.is_plain:
            sentences[0] += f", {speeds[best] / speeds[plain]:.2f} times as fast as the plain step"
        elif others := [speed for plan, speed in speeds.items() if plan != plain]:
            sentences[0] += f", since speed-ups gave only {max(others) / speeds[plain]:.2f} times its speed"
        elif best.precision == "fp16":
            sentences[0] += ", checked against fp32"
        sentences[0] += f" (a trial of {self.paid:.0f} s)" if self.paid else " (from an earlier trial)"
        for reason in dict.fromkeys(self.rejections.values()):
            subjects = [subject for subject, own in self.rejections.items() if own == reason]
            sentences.append(f"Without {' or '.join(subjects)}: {reason}")
        return ". ".join(sentences) + "."

    def _case(self) -> Case:
        request, recipe = self.request, self.request.recipe
        # The same batches for every seed, since they share the verdict.
        first, last = write_windows(replace(request.train, seed=0), recipe.batch_size, request.largest_stack)
        script = Script(first, request.val[0], last, request.card, recipe.epochs, recipe.freeze_backbone)
        weights = request.detector.state_dict()
        return Case(weights, script, request.device, request.deterministic, self.memory_room)


def _divisors(number: int, most: int) -> list[int]:
    return [divisor for divisor in range(min(number, most), 0, -1) if number % divisor == 0]


def _memory_room(request: StepRequest) -> float | None:
    """This job's bytes, beside the other jobs on its GPU and whatever else is using it."""
    if request.device.type != "cuda":
        return None
    try:
        free, total = torch.cuda.mem_get_info(request.device)
    except (RuntimeError, AssertionError):  # not every driver tells. Running out is then the only guard
        return None
    allowed = total * torch.cuda.get_per_process_memory_fraction(request.device)
    return MEMORY_SHARE * min(free, allowed, total / request.jobs_on_device)


def _conditions_digest(request: StepRequest) -> str:
    """Of all that an outcome depends on. The seed, the learning rate and the logger are not among it."""
    recipe, package = request.recipe, Path(__file__).parents[2]
    versions = {name: one.version for name in LIBRARIES for one in metadata.distributions(name=name)}
    conditions = [
        [request.card.to_json(), request.inputs, request.train.image_size, request.train.augmentation.mosaic],
        [recipe.batch_size, recipe.epochs, recipe.freeze_backbone, request.largest_stack],
        [device_name(request.device), _gpu_software(request.device), request.deterministic, versions],
        [hashlib.sha256(file.read_bytes()).hexdigest() for file in sorted(package.rglob("*.py"))],
    ]
    return hashlib.sha256(json.dumps(conditions, sort_keys=True).encode()).hexdigest()[:20]


def _gpu_software(device: torch.device) -> list[object]:
    if device.type != "cuda":
        return []
    found: list[object] = [torch.cuda.get_device_capability(device), torch.version.cuda]
    if tool := shutil.which("nvidia-smi"):
        query = [tool, "--query-gpu=driver_version", "--format=csv,noheader"]
        found.append(subprocess.run(query, capture_output=True, text=True, check=False).stdout)
    return found
