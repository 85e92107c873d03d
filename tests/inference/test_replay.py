"""On a pretend GPU, prediction replays a graph only where that gives what the plain pass gives."""

import json
from pathlib import Path

import pretend_gpu
import pytest

WEIGHTS = Path(__file__).parents[1] / "stored" / "format1" / "finished"
SCRIPT = """
    import json, logging, sys, time
    import fakecuda, openwater, torch
    from inference import spots
    from openwater.errors import OpenwaterError
    from openwater.inference.runtimes import TorchRuntime
    from openwater.inference.weights import ModelCard
    from openwater.models.build import build_detector

    class Head(spots.Extent):
        def decode(self, maps):
            scores = maps.flatten(2).mT
            return scores.repeat(1, 1, 2), scores

    class Counting(spots.Through):
        calls = 0
        def forward(self, features):
            self.calls += 1
            return {0: features[0] * (1 if self.calls < 7 else 0.5)}

    class Averaging(spots.Through):
        def __init__(self, in_channels):
            super().__init__(in_channels)
            self.register_buffer("past", torch.zeros(()))
        def forward(self, features):
            return {0: features[0] + self.past.add_(features[0].mean())}

    class Caching(spots.Through):
        ramp = None
        def forward(self, features):
            if self.ramp is None or len(self.ramp) != features[0].shape[3]:
                self.ramp = torch.arange(features[0].shape[3], device=features[0].device)
            return {0: features[0] * self.ramp}

    class Timed(spots.Through):
        def forward(self, features):
            return {0: features[0] + 0 * features[0].add(time.perf_counter())}

    def runtime(neck, cuda_graph):
        parts = {"backbone": spots.Colours, "pooling": spots.Clamp, "neck": neck, "head": Head}
        architecture = {key: {"_target_": f"{one.__module__}.{one.__name__}"} for key, one in parts.items()}
        card = ModelCard(architecture, spots.CLASSES, 128)
        return TorchRuntime(build_detector(architecture, 2), card, torch.device("cuda", 0), None, cuda_graph)

    lines, replays, replay = [], [], fakecuda.Graph.replay
    fakecuda.Graph.replay = lambda graph: replays.append(1) or replay(graph)
    logger = logging.getLogger("openwater")
    logger.setLevel(logging.INFO)
    logger.addHandler(type("Lines", (logging.Handler,), {"emit": lambda _, one: lines.append(one.msg)})())
    frames = [torch.randint(256, (1, 8, width, 3), dtype=torch.uint8) for width in [8] * 5 + [16, 8, 8]]

    def outcome(neck):
        lines.clear()
        plain, automatic = runtime(neck, False), runtime(neck, "auto")
        found = [automatic(frame) for frame in frames[:-1]]
        replays.clear()
        found.append(automatic(frames[-1]))
        is_same = all(plain(frame)[1].equal(one[1]) for frame, one in zip(frames, found))
        return {"is_same": is_same, "replays": len(replays), "lines": list(lines)}

    necks = (spots.Through, spots.Branching, Counting, Averaging, Caching, Timed)
    outcomes = {neck.__name__: outcome(neck) for neck in necks}
    try:
        runtime(Counting, True)(frames[0])
    except OpenwaterError as error:
        outcomes["required"] = str(error)
    options = {"threshold": 0.001, "precision": "fp32", "image_size": 128, "batch_size": 4}
    scenes = [spots.scene(swimmer=(8 * n, 60, 8 * n + 20, 72)) for n in range(4)]
    on_gpu, on_cpu = (openwater.load(sys.argv[1], device=name, **options) for name in ("gpu", "cpu"))
    fakecuda.S.syncs.clear()
    found = on_gpu(scenes)
    outcomes["waits"] = sum(fakecuda.S.syncs.values())
    outcomes["records"] = [[one.records() for one in batch] for batch in (found, on_cpu(scenes))]

    fakecuda.Graph.replay = lambda graph: None
    outcomes["wrong replay"] = outcome(spots.Through)
    print(json.dumps(outcomes))
"""


@pytest.fixture(scope="module")
def outcomes():
    return json.loads(pretend_gpu.script(SCRIPT, WEIGHTS).stdout.splitlines()[-1])


def test_a_recurring_shape_is_replayed(outcomes):
    assert outcomes["Through"] == {"is_same": True, "replays": 1, "lines": []}


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("Branching", "capturing"),
        ("Counting", "calls changes"),
        ("Averaging", "past changes"),
        ("Caching", "ramp changes"),
        ("Timed", "two passes over one input differ"),
        ("wrong replay", "a replay differs"),
    ],
)
def test_what_cannot_be_replayed_ends_in_the_plain_pass(outcomes, case, cause):
    (line,) = outcomes[case]["lines"]
    assert cause in line
    assert (outcomes[case]["is_same"], outcomes[case]["replays"]) == (True, 0)


def test_a_graph_that_was_asked_for_is_not_given_up_quietly(outcomes):
    assert "cannot be replayed as a CUDA graph" in outcomes["required"]


def test_a_batch_waits_for_the_gpu_three_times_and_finds_what_the_cpu_finds(outcomes):
    on_gpu, on_cpu = outcomes["records"]
    assert all(on_cpu)
    assert on_gpu == on_cpu
    assert outcomes["waits"] == 3  # the upload, the count of candidates, and their download
