"""The `inspect` command: what a data set holds, and what would stop or mislead a run on it."""

import logging
from typing import Any

from openwater.building import build
from openwater.data.indexing.image_checks import refuse
from openwater.errors import OpenwaterError, check_count
from openwater.files import write_file, write_json
from openwater.inspection.findings import check_all_images, findings, main_split
from openwater.inspection.page import render_page, sample_pictures, summary
from openwater.outputs import FORMAT, INSPECTION, RESULT, check_free, given_path, staged_output

log = logging.getLogger(__name__)

PAGE = "report.html"


def inspect(settings: dict[str, Any]) -> None:
    size, levels, samples = settings["image_size"], settings["levels"], settings["samples"]
    if not isinstance(size, int) or not 32 <= size <= 16384:
        raise OpenwaterError(f"image_size must be a whole number from 32 to 16384, not {size}.")
    if not isinstance(levels, list) or not levels or any(level not in range(1, 8) for level in levels):
        raise OpenwaterError(f"levels must list head levels from 1 to 7, such as [2,3,4], not {levels}.")
    check_count("samples", samples, 0)
    output = given_path(settings, "output")
    check_free(output, [PAGE], INSPECTION)
    dataset = build(settings["data"])
    dataset.check_output(output)

    problems, labels_only = check_all_images(dataset)
    result = findings(dataset, size, tuple(sorted(levels)), settings["som"]["multiplication"]["copies"])
    result["problems"] = list(problems.values())
    result["notes"] += [
        f"None of the {name} images is there. Predictions can be scored on it, but no model can be run."
        for name in labels_only
    ]
    pictures = sample_pictures(main_split(dataset), problems, samples, size, build(settings["augmentation"]))
    with staged_output(output) as stage:
        write_file(stage / PAGE, render_page(result, pictures).encode(errors="replace"))
        status = "failed" if problems else "finished"
        write_json(stage / RESULT, {"format": FORMAT, "status": status} | result)

    log.info(summary(result))
    for note in result["notes"]:
        log.warning(note)
    log.info("\n".join(["", f"Wrote {output / PAGE}", "", *result["advice"]]))
    refuse(result["problems"])
