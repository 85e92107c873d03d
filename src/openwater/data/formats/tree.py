"""The files under a data folder, and what their folders' names say about them."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from openwater.data.formats.split_names import is_structure, named_split, paired_splits, telling_words
from openwater.data.images import IMAGE_SUFFIXES
from openwater.errors import OpenwaterError

# Downloads that hold everything twice: the first folder is passed over when the second is beside it.
SECOND_COPIES = {
    "uncompressed version": "compressed version",  # SeaDronesSee
    "oriented bounding boxes": "horizontal bounding boxes",  # DIOR
}
_DIGITS = re.compile(r"\d+")


def fold_name(text: str) -> str:
    """Equal for names that Windows or macOS would take for the same."""
    return unicodedata.normalize("NFC", text).casefold()


@lru_cache(maxsize=4096)
def words_in(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W\d_]+", fold_name(name)))


class Place(NamedTuple):
    folders: tuple[str, ...]  # without those that only structure the data set
    split: str | None


@lru_cache(maxsize=4096)
def flight_folders(folders: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(fold_name(folder) for folder in folders if not is_structure(folder))


def path_parts(written: str) -> tuple[str, ...]:
    """The parts of a path from a label file, less any that could lead out of a folder."""
    parts = re.split(r"[\\/]", written.strip())
    return tuple(part for part in parts if part.strip(".") and not part.endswith(":"))


def image_stem(name: str) -> str:
    """A name's key for matching, the same with or without an image's extension."""
    stem, dot, suffix = fold_name(name).rpartition(".")
    return stem if dot + suffix in IMAGE_SUFFIXES else stem + dot + suffix


def counting_key(name: str) -> tuple[str, str]:
    """Sorts names in the order that people count them: `frame9` before `frame10`."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name), name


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
        folders = {file.parts[:-1] for file in [*files, *self.images, *chosen]}
        self._paired = paired_splits({name for folder in folders for name in self._relative(folder)})
        self._places: dict[tuple[str, ...], Place] = {}

    def with_files(self, files: Sequence[Path]) -> "Tree":
        """A copy that lists these too."""
        wider = self.without_notes()
        wider.images = list(dict.fromkeys([*self.images, *filter(is_image, files)]))
        wider.others = [*self.others, *(file for file in files if not is_image(file))]
        vars(wider).pop("image_stems", None)
        return wider

    def without_notes(self) -> "Tree":
        """A copy for a reading that the user is not told about."""
        quiet = copy(self)
        quiet.notes = []
        return quiet

    @cached_property
    def image_stems(self) -> set[str]:
        return {image_stem(image.name) for image in self.images}

    def labels(self, suffix: str) -> list[Path]:
        return [file for file in self._labels if file.suffix.lower() == suffix]

    def is_among_labels(self, file: Path) -> bool:
        return any(
            fold_name(part) in ("labels", "annotations") for part in file.parts[len(self.root.parts) : -1]
        )

    def place(self, file: Path) -> Place:
        folder = file.parts[:-1]
        if folder not in self._places:
            names = self._relative(folder)
            self._places[folder] = Place(flight_folders(names), self._split_of(names))
        return self._places[folder]

    def _relative(self, folder: tuple[str, ...]) -> tuple[str, ...]:
        return folder[shared_depth(folder, self.root.parts) :]

    def _split_of(self, names: tuple[str, ...]) -> str | None:
        """The deepest of the surest: `train/flight_test` is train, unless there is a `flight_val` too."""
        named = []
        for depth, name in enumerate(names):
            if split := named_split(name):
                is_sure = len(telling_words(name)) == 1 or name in self._paired
                named.append((2 if is_sure else 1, depth, split))
            elif name in self._paired:
                named.append((0, depth, self._paired[name]))
        return max(named)[2] if named else None
