"""Check a data set before training on it. Prints a summary, and writes report.html and result.json.

openwater inspect data.root=my-flights
openwater inspect data.root=my-flights image_size=1280 levels=[2,3,4]
openwater inspect data=synthetic augmentation=som output=outputs/som
"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from openwater.errors import OpenwaterError

if TYPE_CHECKING:
    from omegaconf import DictConfig

log = logging.getLogger(__name__)


def run(config: "DictConfig") -> None:
    from omegaconf import OmegaConf

    from openwater.building import build
    from openwater.data.checks import refuse
    from openwater.evaluation.inspection.findings import check_all_images, findings, main_split
    from openwater.evaluation.inspection.page import render_page, sample_pictures, summary
    from openwater.files import write_file, write_json

    settings = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))
    size, levels, samples = settings["image_size"], settings["levels"], settings["samples"]
    if not isinstance(size, int) or not 32 <= size <= 16384:
        raise OpenwaterError(f"image_size must be a whole number from 32 to 16384, not {size}.")
    if not isinstance(levels, list) or not levels or any(level not in range(1, 8) for level in levels):
        raise OpenwaterError(f"levels must list head levels from 1 to 7, such as [2,3,4], not {levels}.")
    if not isinstance(samples, int) or samples < 0:
        raise OpenwaterError(f"samples must be a whole number, 0 or more, not {samples}.")
    dataset, output = build(settings["data"]), Path(str(settings["output"]))
    dataset.check_output(output)

    problems, labels_only = check_all_images(dataset)
    result = findings(dataset, size, tuple(sorted(levels)), settings["som"]["multiplication"]["copies"])
    result["problems"] = list(problems.values())
    result["notes"] += [
        f"None of the {name} images is there. Predictions can be scored on it, but no model can be run."
        for name in labels_only
    ]
    pictures = sample_pictures(main_split(dataset), problems, samples, size, build(settings["augmentation"]))
    write_file(output / "report.html", render_page(result, pictures).encode(errors="replace"))
    write_json(output / "result.json", {"format": 1, "status": "failed" if problems else "finished"} | result)

    log.info(summary(result))
    for note in result["notes"]:
        log.warning(note)
    log.info("\n".join(["", f"Wrote {output / 'report.html'}", "", *result["advice"]]))
    refuse(result["problems"])
