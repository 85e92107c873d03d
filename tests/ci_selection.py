"""Which slow tests CI runs, and which files start first."""

DENSE_EXPORT = "tests/training/test_other_detectors.py::test_export_for_any_batch_and_size"
YOLO_EXPORT = "tests/training/test_yolo_detectors.py::test_export_for_any_batch_and_size"
PAPER_EXPORT = "tests/inference/test_export.py::test_every_part_exports_for_any_batch_and_size"

# A slow test whose node id starts with one of these gets the `ci` marker.
SLOW_TESTS_IN_CI = [
    "tests/test_release.py",
    "tests/experiments/test_faults.py",
    "tests/training/test_distributed.py",
    "tests/experiments/test_sweeps.py::test_the_headline_command_trains_on_real_images",
    # A smoke run of every sweep.
    "tests/experiments/test_sweeps.py::test_every_sweep_trains_and_reports",
    "tests/experiments/test_sweeps.py::test_the_comparison_tables_are_filled",
    "tests/experiments/test_project_sweeps.py",
    # One export for each head.
    f"{PAPER_EXPORT}[mfef-",
    f"{PAPER_EXPORT}[dflm-",
    f"{YOLO_EXPORT}[experiment=yolov6n]",
    f"{YOLO_EXPORT}[experiment=yolov10n]",
    f"{YOLO_EXPORT}[experiment=yolox_s]",
    f"{YOLO_EXPORT}[experiment=subtle_yolov8]",
    f"{YOLO_EXPORT}[experiment=yoloow]",
    f"{DENSE_EXPORT}[model=ghm ",
    f"{DENSE_EXPORT}[model=tood ",
    f"{DENSE_EXPORT}[model=varifocalnet ",
    f"{DENSE_EXPORT}[model=rtdetr_r18 ",
    "tests/training/test_other_detectors.py::test_a_two_stage_export_is_refused",
]

# A file runs in one process, so a long one that started last would leave the other cores idle.
LONGEST_FILES_FIRST = [
    "tests/experiments/test_sweeps.py",
    "tests/test_pretend_gpu.py",
    "tests/experiments/test_faults.py",
    "tests/training/test_distributed.py",
    "tests/test_release.py",
    "tests/training/test_other_detectors.py",
    "tests/training/test_yolo_detectors.py",
    "tests/inference/test_export.py",
    "tests/test_notebooks.py",
    "tests/experiments/test_other_peoples_files.py",
]


def file_of(node_id):
    return node_id.partition("::")[0]


def start_order(item):
    file = file_of(item.nodeid)
    return LONGEST_FILES_FIRST.index(file) if file in LONGEST_FILES_FIRST else len(LONGEST_FILES_FIRST)
