"""One small scene, and writers that save it as each labelling tool does. None uses our own code."""

import json
from xml.sax.saxutils import escape

import numpy as np
from PIL import Image

CLASSES = ("boat", "buoy", "swimmer")
SIZE = (96, 64)
# split → image → (class, left, top, right, bottom)
SCENE = {
    "train": {
        "a": [("swimmer", 10, 20, 17, 29), ("boat", 40, 8, 80, 30)],
        "b": [("buoy", 0, 0, 5, 7)],
        "c": [],
    },
    "val": {"d": [("boat", 50, 33, 96, 64), ("swimmer", 3, 4, 9, 11), ("buoy", 20, 40, 24, 45)]},
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def noise(seed, size=SIZE):
    return np.random.default_rng(list(str(seed).encode())).integers(0, 120, (*size[::-1], 3), np.uint8)


def write_image(path, size=SIZE, pixels=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(path.parts[-3:], size) if pixels is None else pixels).save(path)
    return path


def edit(path, old, new):
    text = path.read_bytes().decode()
    assert old in text
    write(path, text.replace(old, new, 1))


def edit_json(path, change):
    labels = json.loads(path.read_bytes())
    change(labels)
    write(path, json.dumps(labels))


def coco_labels(images, file_name="{}.jpg", classes=CLASSES, size=SIZE):
    rows = [(number, row) for number, rows in enumerate(images.values(), 1) for row in rows]
    return {
        "images": [
            {"id": number, "file_name": file_name.format(name), "width": size[0], "height": size[1]}
            for number, name in enumerate(images, 1)
        ],
        "annotations": [
            {"id": n, "image_id": image, "category_id": classes.index(name) + 1, "bbox": [x, y, r - x, b - y]}
            for n, (image, (name, x, y, r, b)) in enumerate(rows, 1)
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes, 1)],
    }


def yolo_text(rows, classes=CLASSES):
    w, h = SIZE
    return "".join(
        f"{classes.index(name)} {(x + r) / 2 / w:f} {(y + b) / 2 / h:f} {(r - x) / w:f} {(b - y) / h:f}\n"
        for name, x, y, r, b in rows
    )


def voc_text(name, rows, size=SIZE):
    objects = "".join(
        f"<object><name>{escape(label)}</name><difficult>0</difficult><bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
        f"<xmax>{r}</xmax><ymax>{b}</ymax></bndbox></object>\n"
        for label, x, y, r, b in rows
    )
    return (
        f"<annotation>\n<filename>{escape(name)}.jpg</filename>\n"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>\n{objects}</annotation>\n"
    )


def save(format, root, scene=SCENE):
    """The plain layout of each format. Images are always at images/SPLIT/NAME.jpg."""
    for split, images in scene.items():
        for name, rows in images.items():
            write_image(root / "images" / split / f"{name}.jpg")
            if format != "coco":
                text = yolo_text(rows) if format == "yolo" else voc_text(name, rows)
                write(label_file(format, root, name, split), text)
        if format == "coco":
            write(label_file(format, root, split=split), json.dumps(coco_labels(images), indent=1))
    if format == "yolo":
        splits = "".join(f"{split}: images/{split}\n" for split in scene)
        write(root / "data.yaml", f"{splits}names: [{', '.join(CLASSES)}]\n")
    return root


def label_file(format, root, name="a", split="train"):
    if format == "coco":
        return root / "annotations" / f"instances_{split}.json"
    return root / "labels" / split / f"{name}.{'txt' if format == 'yolo' else 'xml'}"


def scene_of(dataset):
    """An index in the shape of SCENE."""
    return {
        name: {
            frame.path.stem: [
                (dataset.classes[label], *box)
                for label, box in zip(frame.objects, frame.boxes[~frame.ignored].tolist(), strict=True)
            ]
            for frame in split.frames
        }
        for name, split in dataset.splits.items()
    }


def snapshot(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}
