"""The `inspect` command."""

from typing import Any

from openwater.api.hosting import invoked, restoring_libraries
from openwater.api.results import Inspection
from openwater.config.commands import InspectSettings, read_settings
from openwater.config.invocation import ConfigDirs
from openwater.files import write_file
from openwater.outputs import INSPECTION, check_free, read_result, staged_output, write_result

PAGE, SHAPES = "report.html", "box_shapes.pdf"


def inspect(*overrides: str, config_dir: ConfigDirs = (), **keys: Any) -> Inspection:
    """Finds what a data set holds, and what would stop or mislead a run on it.

    Images that cannot be read are returned as `problems`. `InspectSettings` has every key.

        print(openwater.inspect(data={"root": "flights"}).summary)
    """
    with invoked("inspect", overrides, config_dir, keys) as invocation:
        settings = read_settings(InspectSettings, invocation)
        check_free(settings.output, [PAGE, SHAPES], INSPECTION)
        with restoring_libraries():
            return _write_inspection(settings)


def _write_inspection(settings: InspectSettings) -> Inspection:
    from openwater.building import build
    from openwater.inspection.box_shapes import plot_shapes
    from openwater.inspection.findings import check_all_images, findings, main_split
    from openwater.inspection.page import render_page, sample_pictures, summary
    from openwater.inspection.reach import Objects

    output, size = settings.output, settings.image_size
    dataset = build(settings.data)
    dataset.check_output(output)

    problems, labels_only = check_all_images(dataset)
    result = findings(dataset, size, tuple(sorted(settings.levels)), settings.som_copies)
    result["problems"] = list(problems.values())
    result["notes"] += [
        f"None of the {name} images is there. Predictions can be scored on it, but no model can be run."
        for name in labels_only
    ]
    pictures = sample_pictures(
        main_split(dataset), problems, settings.samples, size, build(settings.augmentation)
    )
    shapes = plot_shapes(Objects.of(main_split(dataset))) if result["sizes"] else None
    with staged_output(output) as stage:
        write_file(
            stage / PAGE,
            render_page(result, pictures, shapes.png if shapes else None).encode(errors="replace"),
        )
        if shapes:
            write_file(stage / SHAPES, shapes.pdf)
        else:  # an earlier inspection's would look current
            (output / SHAPES).unlink(missing_ok=True)
        write_result(stage, {"status": "failed" if problems else "finished"} | result)
    return Inspection(output, read_result(output), output / PAGE, summary(result))
