"""The files under a data folder, and what their folders' names say about them."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from openwater.data.images import IMAGE_SUFFIXES
from openwater.errors import OpenwaterError

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "minival"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Words that say what a folder holds, not which flight it came from.
ROLE_WORD = re.compile(
    "(jpeg|png)?images?|imgs?|labels?|labell?ed|annotations?|data|obj|set|split|default|dev|challenge"
    "|ground|truth|positive|negative"
)
# Downloads that hold everything twice: the first folder is passed over when the second is beside it.
SECOND_COPIES = {
    "uncompressed version": "compressed version",  # SeaDronesSee
    "oriented bounding boxes": "horizontal bounding boxes",  # DIOR
}


def fold_name(text: str) -> str:
    """Equal for names that Windows or macOS would take for the same."""
    return unicodedata.normalize("NFC", text).casefold()


@lru_cache(maxsize=4096)
def words_in(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W\d_]+", fold_name(name)))


def _telling_words(folder: str) -> list[str]:
    return [word for word in words_in(folder) if not ROLE_WORD.fullmatch(word)]


@lru_cache(maxsize=4096)
def _is_structure(folder: str) -> bool:
    """True of `images`, `train2017` and `obj_train_data`; false of `flight_3` and `images_2`."""
    if telling := _telling_words(folder):
        return all(word in SPLIT_WORDS for word in telling)
    return not any(character.isdigit() for character in folder)


class Place(NamedTuple):
    folders: tuple[str, ...]  # without those that only structure the data set
    split: str | None


@lru_cache(maxsize=4096)
def place_of(folders: tuple[str, ...]) -> Place:
    # `val` says more than `VisDrone-val`, and `test_flight` says nothing.
    named = [
        (len(telling) == 1, depth, SPLIT_WORDS[telling[-1]])
        for depth, folder in enumerate(folders)
        if (telling := _telling_words(folder)) and telling[-1] in SPLIT_WORDS
    ]
    kept = tuple(fold_name(folder) for folder in folders if not _is_structure(folder))
    return Place(kept, max(named)[2] if named else None)


def path_parts(written: str) -> tuple[str, ...]:
    """The parts of a path from a label file, less any that could lead out of a folder."""
    parts = re.split(r"[\\/]", written.strip())
    return tuple(part for part in parts if part.strip(".") and not part.endswith(":"))


def image_stem(name: str) -> str:
    """A name's key for matching, the same with or without an image's extension."""
    stem, dot, suffix = fold_name(name).rpartition(".")
    return stem if dot + suffix in IMAGE_SUFFIXES else stem + dot + suffix


def shared_depth(a: Sequence[str], b: Sequence[str]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def walk(top: Path, skip: Sequence[Path] = (), notes: list[str] | None = None) -> Iterator[Path]:
    """Every visible file, in a fixed order. Links are followed unless they lead back up."""

    def visit(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        real = folder.resolve()
        if real in skip or any(parent.is_relative_to(real) for parent in above):
            return
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            raise OpenwaterError(f"Cannot list {folder}: {error.strerror or error}.") from error
        folders = {entry.name.lower() for entry in entries if entry.is_dir()}
        for entry in entries:
            if entry.name.startswith(".") or entry.name in ("__MACOSX", "lost+found", "@eaDir"):
                continue
            if entry.is_file():
                yield folder / entry.name
            elif (first := SECOND_COPIES.get(entry.name.lower())) in folders:
                if notes is not None:
                    notes.append(f"Read the {first}, not {entry.path}.")
            elif entry.is_dir():
                yield from visit(folder / entry.name, (*above, real))

    return visit(top, ())


class Tree:
    """One listing of a data folder. `labels` and `images` narrow it, or add folders from elsewhere."""

    def __init__(
        self, root: Path, labels: Sequence[Path] = (), images: Path | None = None, skip: Sequence[Path] = ()
    ) -> None:
        self.root = root
        self.notes: list[str] = []
        files = list(walk(root, skip, self.notes))
        self.images = [file for file in (walk(images, skip) if images else files) if is_image(file)]
        self.others = [file for file in files if not is_image(file)]
        chosen = [file for path in labels for file in (walk(path) if path.is_dir() else [path])]
        self._labels = chosen if labels else self.others
        self.labels_were_chosen = bool(labels)

    def labels(self, suffix: str) -> list[Path]:
        return [file for file in self._labels if file.suffix.lower() == suffix]

    def is_among_labels(self, file: Path) -> bool:
        return any(
            fold_name(part) in ("labels", "annotations") for part in file.parts[len(self.root.parts) : -1]
        )

    def place(self, file: Path) -> Place:
        parts = file.parts[:-1]
        return place_of(parts[shared_depth(parts, self.root.parts) :])
