"""Each command's result, as the terminal shows it."""

import logging
import shlex
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Any

import yaml

from openwater.api.results import (
    CacheContents,
    Conversion,
    Evaluation,
    Export,
    Inspection,
    Negatives,
    Profile,
    Report,
    Sightings,
)
from openwater.console import console, print_table
from openwater.data.corruption_kinds import SIMULATED, STRENGTHS
from openwater.errors import without_credentials

log = logging.getLogger(__name__)

METRIC_COLUMNS = {name: (name, ".3f") for name in ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10")}
SIZE_COLUMNS = {"objects": ("Objects", ",")} | {name: METRIC_COLUMNS[name] for name in ("AP", "AP50", "AP75")}
BUDGET_COLUMNS = {"R_FA0.1": ("At 0.1", ".3f"), "R_FA1": ("At 1", ".3f")}
POINT_COLUMNS = {
    "threshold": ("Threshold", ".3f"),
    "recall": ("Recall", ".3f"),
    "precision": ("Precision", ".3f"),
    "false_alarms_per_frame": ("False alarms per frame", ".2f"),
}
PART_COLUMNS = {
    "params": ("Parameters", ","),
    "params_fused": ("Fused", ","),
    "gflops": ("GFLOPs", ".2f"),
    "ms": ("ms", ".2f"),
}
SIGHTINGS_SHOWN = 10
NOTABLE_LOSS = 0.015  # of a class's AP
INT8_COLUMNS = {"fp32": ("fp32", ".3f"), "int8": ("int8", ".3f"), "change": ("Change", "+.3f")}


def print_config(config: dict[str, Any]) -> None:
    # Unfolded, as credentials are cut out up to the end of their line.
    print(
        without_credentials(yaml.safe_dump(config, sort_keys=False, allow_unicode=True, width=float("inf")))
    )


def print_choices(groups: dict[str, dict[str, str]]) -> None:
    blocks = []
    for group, choices in groups.items():
        width = max(map(len, choices))
        lines = [f"  {name:<{width}}  {description}".rstrip() for name, description in choices.items()]
        blocks.append("\n".join([f"{group}=", *lines]))
    console.print("\n\n".join(blocks))


def print_evaluation(evaluation: Evaluation) -> None:
    if submission := evaluation.result.get("submission"):
        from openwater.evaluation.predictions import AGNOSTIC_SUBMISSION, SUBMISSION

        log.info(
            f"The split has no labels to score. Submit {SUBMISSION}, or {AGNOSTIC_SUBMISSION} for the track "
            f"without classes. Each has at most {submission['detection_cap']} detections per image."
        )
    else:
        _print_scores(evaluation.result, evaluation.recall)
        if evaluation.robustness:
            _print_robustness(evaluation.robustness)
    log.info(f"Written to {evaluation.path}")


def _print_scores(result: dict[str, Any], recall: float | None) -> None:
    metrics = result["metrics"]
    log.info(f"COCO's metrics, with at most {metrics['detection_cap']} detections per image and class:")
    print_table("Class", METRIC_COLUMNS, metrics["per_class"] | {"all classes": metrics})
    paper = "P {P:.3f}, R {R:.3f}, mAP50 {mAP50:.3f}, mAP50:95 {mAP50_95:.3f}".format(**metrics["paper"])
    log.info(f"The papers' metrics: {paper}\n")
    print_table("Size (px)", SIZE_COLUMNS, metrics["by_size"])
    log.info("Recall at IoU 0.5, with at most so many false alarms per frame:")
    print_table("Class", BUDGET_COLUMNS, metrics["per_class"] | {"all classes": metrics})
    aim = "the best F2 score" if recall is None else f"a recall of {recall}"
    headings = {
        "thresholds": f"At the thresholds that give {aim} on this split:",
        "stored_thresholds": "At the model's stored thresholds:",
    }
    for key, heading in headings.items():
        if key in result:
            log.info(heading)
            print_table("Class", POINT_COLUMNS, result[key])


def _print_robustness(robustness: dict[str, Any]) -> None:
    rows = {
        kind: {name: scores[name]["AP"] for name in STRENGTHS} | {"mean": scores["AP"]}
        for kind, scores in robustness["kinds"].items()
    }
    log.info(f"AP under corruption. {SIMULATED}")
    print_table("Kind", {name: (name.capitalize(), ".3f") for name in (*STRENGTHS, "mean")}, rows)
    if robustness["ratio"] is not None:
        log.info("The mean is {AP:.3f}, or {ratio:.1%} of the clean {clean_AP:.3f}.".format(**robustness))
    if rehearsed := [kind for kind in robustness["trained_on"] or () if kind in rows]:
        log.warning(
            f"The model was trained on transforms like {', '.join(rehearsed)}, which favours it there."
        )


def print_profile(profile: Profile) -> None:
    if profile.layers:
        _print_layers(profile.layers)
    figures = profile.result["profile"]
    whole = figures | {"ms": figures["fps"] and 1000 / figures["fps"]}
    print_table(f"At {figures['image_size']} px", PART_COLUMNS, figures["parts"] | {"all": whole})
    if figures["fps"]:
        batched = (
            f", {figures['ms_per_image']:.2f} ms per image in batches" if figures["ms_per_image"] else ""
        )
        log.info(f"{figures['fps']:.1f} FPS at batch 1{batched} ({figures['timed_on']})")
    log.info(f"Written to {profile.path}")


def _print_layers(layers: list[dict[str, Any]]) -> None:
    """As plain lines, which a narrow terminal does not cut and grep can search."""
    rows = [("Layer", "Type", "Parameters", "Output")]
    for layer in layers:
        shapes = ", ".join("×".join(map(str, shape)) for shape in layer["output"])
        rows.append((layer["name"], layer["type"], f"{layer['params']:,}", shapes))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, kind, params, shapes in rows:
        console.print(f"{name:<{widths[0]}}  {kind:<{widths[1]}}  {params:>{widths[2]}}  {shapes}")


def print_export(export: Export) -> None:
    subject = "Before INT8, it" if "int8" in export.result else "It"
    differences = (
        "{box_pixels:.2g} px and {box_ratio:.2%} in any box, and {score_ratio:.3%} in any score".format(
            **export.verification
        )
    )
    log.info(f"{subject} is within {differences} of the original.")
    if figures := export.result.get("int8"):
        _print_int8_change(figures)
    log.info(f"Written to {export.path}")


def _print_int8_change(figures: dict[str, Any]) -> None:
    rows = {
        label: {column: figures[column][key] for column in INT8_COLUMNS}
        for label, key in {"AP": "AP", "AP50": "AP50", "ms per input": "latency_ms"}.items()
    }
    changes = figures["change"]["per_class_AP"]
    rows |= {f"AP {name}": {c: figures[c]["per_class_AP"][name] for c in INT8_COLUMNS} for name in changes}
    print_table("On val", INT8_COLUMNS, rows)
    if hurt := [name for name, change in changes.items() if change < -NOTABLE_LOSS]:
        log.warning(f"INT8 loses more than {100 * NOTABLE_LOSS} points of AP on {', '.join(hurt)}.")


def print_inspection(inspection: Inspection) -> None:
    """Ends with an error if an image would stop a run."""
    from openwater.data.indexing.image_checks import refuse

    log.info(inspection.summary)
    for note in inspection.notes:
        log.warning(note)
    log.info("\n".join(["", f"Wrote {inspection.page}", "", *inspection.result["advice"]]))
    refuse(inspection.problems)


def print_sightings(found: Sightings) -> None:
    from openwater.sightings import wording
    from openwater.sightings.positions import Position

    sightings = found.flight.sightings
    for sighting in sightings[:SIGHTINGS_SHOWN]:
        place = wording.position_heading(position := sighting.position)
        if isinstance(position, Position):
            place += f": {wording.decimal_degrees(position)}"
        seen = wording.place_in_footage(sighting.best)
        log.info(f"{wording.title(sighting)}, {wording.strength(sighting)}. Best in {seen}. {place}")
    counts = Counter(wording.printable(sighting.category_name) for sighting in sightings)
    listed = ", ".join(f"{name} {count:,}" for name, count in counts.items())
    log.info(f"\nSightings: {listed or 'none'}")
    for notice in wording.notices(found.flight):
        log.warning(notice)
    log.info(f"Review them in {found.page}")


def print_conversion(conversion: Conversion) -> None:
    for split, images in conversion.images.items():
        log.info(f"{split}: {images:,} images, {conversion.objects[split]:,} objects")
    log.info(f"Wrote {conversion.path}")


def print_negatives(negatives: Negatives) -> None:
    left_out = list(negatives.left_out.items())
    for number, reason in left_out[:SIGHTINGS_SHOWN]:
        log.warning(f"#{number} is left out. {reason}")
    if more := left_out[SIGHTINGS_SHOWN:]:
        log.warning(f"So are {len(more):,} more, which result.json lists.")
    if negatives.sightings:
        log.info(
            f"Rejected close-ups written: {len(negatives.sightings):,}. Look through them, and train with"
        )
        log.info(shlex.quote(f"data.background.train={negatives.path}"))
    else:
        log.warning(f"No rejected close-up can be used, so {negatives.path} holds no negatives.")


def print_report(report: Report) -> None:
    console.print(str(report.page))


def print_cache(cache: CacheContents) -> None:
    for item in cache.items:
        used = (
            f"last used {datetime.fromtimestamp(item.last_used):%Y-%m-%d %H:%M}  " if item.last_used else ""
        )
        log.info(f"{item.size / 1e9:7.2f} GB  {used}{item.description}")
    log.info(f"{cache.size / 1e9:7.2f} GB {'cleared from' if cache.cleared else 'in'} {cache.path}")


# `train` and `predict` give their own totals, which a run or a search that fails must show too.
PRINTERS: dict[str, Callable[[Any], None]] = {
    "evaluate": print_evaluation,
    "profile": print_profile,
    "report": print_report,
    "inspect": print_inspection,
    "sightings": print_sightings,
    "negatives": print_negatives,
    "convert": print_conversion,
    "export": print_export,
    "cache": print_cache,
}
