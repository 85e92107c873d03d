"""The `convert` command."""

import logging
from typing import Any

from openwater.api.hosting import invoked, restoring_libraries
from openwater.api.results import Conversion
from openwater.config.commands import ConvertSettings, read_settings
from openwater.config.invocation import ConfigDirs
from openwater.outputs import check_free

log = logging.getLogger(__name__)


def convert(*overrides: str, config_dir: ConfigDirs = (), **keys: Any) -> Conversion:
    """Writes a clean COCO or YOLO copy of a data set, and never overwrites. `ConvertSettings` has every key.

    openwater.convert(data={"root": "flights"}, format="yolo", output="flights-yolo")
    """
    with invoked("convert", overrides, config_dir, keys) as invocation:
        settings = read_settings(ConvertSettings, invocation)
        check_free(settings.output, [])
        with restoring_libraries():
            from openwater.building import build
            from openwater.data import writers

            dataset = build(settings.data)
            for note in dataset.notes:
                log.warning(note)
            writers.convert(dataset, settings.format, settings.output)
    return Conversion(
        settings.output,
        images={name: len(split.frames) for name, split in dataset.splits.items()},
        objects={name: int(split.class_counts().sum()) for name, split in dataset.splits.items()},
    )
