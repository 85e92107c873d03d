"""The commands, and what `--help` says of each."""

from typing import NamedTuple


class Command(NamedTuple):
    summary: str
    help: str
    runs_a_model: bool = False


COMMANDS = {
    "train": Command(
        "train a model, or a whole sweep",
        """\
Train a model, or a sweep of them. Finished runs are skipped and interrupted ones resume.

  openwater train experiment=mfef_full data.root=PATH
  openwater train data=demo recipe=demo
  openwater train experiment=mfef_full -m neck=imffnet,csfcn,slimneck
  openwater train -m sweep=mfef_table3 seed=0,1,2 dry_run=true
  openwater train -m neck=pan,imffnet data.folds=5 data.fold=0,1,2,3,4
  openwater train weights=runs/RUN recipe=finetune data.root=PATH

Main keys: experiment, sweep, model, backbone, pooling, neck, head, augmentation, recipe, data,
data.root, data.limit, epochs, batch_size, image_size, seed, logger, callbacks, jobs, output, trainer.*,
size_bins, corruptions
""",
        runs_a_model=True,
    ),
    "evaluate": Command(
        "score weights, an exported model or another tool's predictions",
        """\
Score weights, an exported model or another tool's predictions. An unlabelled split gives a submission.

  openwater evaluate weights=runs/RUN data.root=PATH
  openwater evaluate weights=model.onnx data.root=PATH recall=0.95
  openwater evaluate predictions=results.json data.root=PATH name="Other tool"
  openwater evaluate weights=runs/RUN data.root=PATH split=test
  openwater evaluate weights=runs/RUN data.root=PATH corruptions=all
  openwater evaluate weights=yolo11n.pt data.root=PATH 'classes={person:swimmer}'

Main keys: weights or predictions, data.root, data.classes, classes, split, name, recall, store,
size_bins, corruptions, nms_iou, image_size, trust, output
""",
        runs_a_model=True,
    ),
    "profile": Command(
        "count a model's parameters and FLOPs, and time it",
        """\
Count a model's parameters and FLOPs, and time it, in all and part by part.

  openwater profile experiment=mfef_full
  openwater profile model=yolov8s neck=lmfn num_classes=10 image_size=1280
  openwater profile weights=model.onnx
  openwater profile experiment=dflm_full layers=1 speed=false

Main keys: experiment, model, backbone, pooling, neck, head, num_classes or weights; image_size,
layers, speed, device, precision, output
""",
        runs_a_model=True,
    ),
    "report": Command(
        "turn runs into a page, tables and figures",
        """\
Turn runs into one HTML page, with each table as Markdown, CSV and LaTeX and each figure as PDF.

  openwater report runs=runs
  openwater report runs=runs/RUN output=paper/results
  openwater report runs=runs metric=mAP50 size_bins=tinyperson examples=8
  openwater report runs=runs 'columns=[AP,AP50,params]' percent=false decimals=2

`runs` is one run's folder, or any folder above runs and results of `openwater evaluate`.
The last line printed is the page's path.
""",
    ),
    "inspect": Command(
        "check a data set before training on it",
        """\
Check a data set before training on it. Prints a summary, and writes report.html and result.json.

  openwater inspect data.root=my-flights
  openwater inspect data.root=my-flights image_size=1280 levels=[2,3,4]
  openwater inspect data=synthetic augmentation=som output=outputs/som
""",
    ),
    "convert": Command(
        "write a clean COCO or YOLO copy of a data set",
        """\
Write a clean COCO or YOLO copy of a data set, for other tools to train on. Never overwrites.

  openwater convert data.root=my-flights format=coco output=my-flights-coco
  openwater convert data.root=data/seadronessee format=yolo output=seadronessee-yolo
""",
    ),
    "predict": Command(
        "detect objects in images, a video, a camera or a stream",
        """\
Detect objects in an image, a folder, a video, a camera or a stream.

  openwater predict weights=runs/RUN source=photos/
  openwater predict weights=model.onnx source=flight.mp4 recall=0.95
  openwater predict weights=runs/RUN source=0
  openwater predict weights=runs/RUN source=rtsp://drone.local/live draw=false

Whatever cannot be searched is named, with exit status 1. The same command with the same output= resumes.

Main keys: weights, source, classes, threshold, recall, draw, max_frames, frames_per_second,
image_size, precision, device, trust, output
""",
        runs_a_model=True,
    ),
    "sightings": Command(
        "turn predict's detections into ranked sightings, with a page to review them",
        """\
Group predict's detections into ranked sightings, each with a close-up and a place on the map.
Writes review.html, and sightings.json, .csv, .geojson and .kml.

  openwater sightings predictions=flight
  openwater sightings predictions=flight source=archive/sd-card takeoff_height=12
  openwater sightings predictions=flight telemetry=poses.csv field_of_view=70

`predictions` is predict's output folder. `source` is where the footage is now, if it has moved.

Main keys: predictions, source, people, max_gap, telemetry, takeoff_height, field_of_view,
coordinate_order, output
""",
    ),
    "negatives": Command(
        "turn rejected sightings into background images for training",
        """\
Write the close-ups that a reviewer rejected as hard negatives, for data.background.

  openwater negatives sightings=flight decisions=flight-decisions.json
  openwater train data.root=PATH data.background.train=outputs/negatives

`sightings` is the folder of review.html, and `decisions` is the file from its button Save decisions.
Any area that holds a sighting that was not rejected is cut off.

Main keys: sightings, decisions, output
""",
    ),
    "export": Command(
        "write a verified ONNX or OpenVINO model",
        """\
Write an ONNX or OpenVINO model, once it has been run and compared with the original.

  openwater export weights=runs/RUN
  openwater export weights=runs/RUN precision=fp16 frame_size=1920x1080
  openwater export weights=runs/RUN format=openvino precision=int8 data.root=PATH

Main keys: weights, format, precision, frame_size, image_size, recall, data.root, trust, output
""",
        runs_a_model=True,
    ),
    "list": Command(
        "show the experiments, parts and sweeps to choose from",
        """\
Show each choice of a config group, or of every group, with one line on it.

  openwater list
  openwater list neck

Your own files in ./conf or --config-dir are listed too, each with the first sentence of its first comment.
""",
    ),
    "cache": Command(
        "list or clear the decoded frames",
        """\
List or clear the decoded frames, generated data and compiled code that runs share, in OPENWATER_CACHE.

  openwater cache
  openwater cache clear=true

Only what openwater wrote is listed or removed.
""",
    ),
}
