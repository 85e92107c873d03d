"""The `predict` command."""

import logging
import secrets
from collections.abc import Callable
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

from openwater.api.hosting import invoked, restoring_libraries
from openwater.api.results import Predictions
from openwater.config.commands import PredictSettings, read_settings
from openwater.config.invocation import ConfigDirs
from openwater.errors import OpenwaterError
from openwater.outputs import OUTPUTS, check_free, output_folder, read_result

log = logging.getLogger(__name__)


def predict(*overrides: str, config_dir: ConfigDirs = (), **keys: Any) -> Predictions:
    """Detects objects with `weights` in a `source`: an image, a folder, a video, a camera or a stream.

    The same call with the same `output` resumes. It raises if part of the source could not be searched,
    once the rest is written. `PredictSettings` has every key. For detections in memory, use `load`.

        openwater.predict(weights="runs/RUN", source="flight.mp4", recall=0.95).detections
    """
    with invoked("predict", overrides, config_dir, keys) as invocation:
        settings = read_settings(PredictSettings, invocation)
        moment = f"{datetime.now():%Y-%m-%d-%H%M%S}"
        folder = output_folder(settings.output, OUTPUTS / "predict", moment, secrets.token_hex(2))
        with restoring_libraries():
            file = _search(settings, folder)
    return Predictions(folder, read_result(folder), file)


def _search(settings: PredictSettings, folder: Path) -> Path:
    from openwater.data.classes import without_idle_class_keys
    from openwater.inference.loading import make_predictor, open_model
    from openwater.inference.runtimes import model_file
    from openwater.inference.search_job import WRITTEN, SearchJob, digest_request
    from openwater.inference.sources import find_sources

    sources = find_sources(settings.given_source)
    root = Path(str(settings.given_source)).expanduser()
    if root.is_dir() and folder.resolve().is_relative_to(root.resolve()):
        raise OpenwaterError(
            f"{folder} is inside the source, where nothing is written. Choose another output=."
        )
    runtime = open_model(
        settings.given_weights, recall=settings.recall, to_predict=True, **settings.model_options()
    )
    # What `auto` means depends on the machine, so the job compares the precision that is really used.
    options = {key: value for key, value in asdict(settings).items() if key not in ("output", "precision")}
    request = digest_request(without_idle_class_keys(options), model_file(settings.given_weights), sources)
    check_free(folder, WRITTEN, request)
    predictor = make_predictor(
        runtime, settings.classes, settings.threshold, settings.recall, settings.batch_size
    )
    shown = ", ".join(f"{name} {least:.3g}" for name, least in predictor.thresholds.items())
    log.info(f"On {runtime.description}, with the thresholds {shown}")
    job = SearchJob(
        predictor,
        sources,
        folder,
        request,
        draw=settings.draw,
        max_frames=settings.max_frames,
        frames_per_second=settings.frames_per_second,
        give_up_after=settings.give_up_after,
        on_live_frame=None if isinstance(sources[0].location, Path) else _announcer(),
    )
    job.run()
    return job.records_path


def _announcer() -> Callable[[Any], None]:
    from openwater.sightings.live import (
        Announcer,
    )  # only now, so that a search of files does not wait for scipy

    return Announcer()
