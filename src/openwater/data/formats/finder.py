"""Which image a label means."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from openwater.data.formats.tree import Tree, flight_folders, fold_name, image_stem, path_parts, shared_depth
from openwater.errors import OpenwaterError

LABEL_STUDIO_HASH = re.compile(r"^[0-9a-f]{8}(-|__)")

Index = dict[tuple[str, ...], dict[str, list[Path]]]  # each ending of the folders → a name's key → images


def original_name(name: str) -> str:
    """Without the eight hexadecimal digits that Label Studio puts before it."""
    return LABEL_STUDIO_HASH.sub("", name)


def _uploaded_stem(name: str) -> str:
    """An upload also turns spaces into underscores, and loses brackets and other signs."""
    return re.sub(r"[^-\w.]", "", image_stem(name).strip().replace(" ", "_"))


class ImageFinder:
    """Finds the image that a label means, through stale folders, changed case or extension, and hashes.

    With `borrow`, a split that has no folder of images may use another's, as a list made later does.
    """

    def __init__(self, tree: Tree, images: Iterable[Path], borrow: bool = False) -> None:
        self._borrow = borrow
        self._tree = tree
        self._images = [(image, tree.place(image)) for image in images]
        self._splits = {place.split for _, place in self._images}
        self._by_stem = self._index(image_stem)

    @cached_property
    def _by_uploaded_stem(self) -> Index:
        return self._index(_uploaded_stem)

    def _index(self, key: Callable[[str], str]) -> Index:
        index: Index = defaultdict(lambda: defaultdict(list))
        for image, (folders, _) in self._images:
            stem = key(image.name)
            for start in range(len(folders) + 1):
                index[folders[start:]][stem].append(image)
        return index

    def find(self, written: str, label: Path, split: str | None) -> Path | None:
        found = self.candidates(written, label, split)
        if len(found) > 1:
            return self._nearest(found, path_parts(written), label, split)
        return found[0] if found else None

    def find_own(self, label: Path, written: str) -> Path:
        """The image of a file that labels just one, or the path where it belongs if it is absent."""
        # Files get renamed in pairs while the name inside goes stale, so the label's own name comes first.
        stated = (path_parts(written) or ("",))[-1]
        own = stated if image_stem(stated) == image_stem(label.stem) else label.stem
        split = self._tree.place(label).split
        found = self.find(own, label, split) or self.find(stated, label, split)
        return found or label.with_name(own if own == stated else f"{own}.jpg")

    def candidates(self, written: str, label: Path, split: str | None) -> list[Path]:
        """Every image that the name could mean."""
        parts = path_parts(written)
        if not parts:
            return []
        found = self._look_up(self._by_stem, image_stem, parts, label, split)
        if not found and (original := original_name(parts[-1])) != parts[-1]:
            parts = (*parts[:-1], *(path_parts(unquote(original)) or [original]))
            found = self._look_up(self._by_uploaded_stem, _uploaded_stem, parts, label, split)
        return found

    def _look_up(
        self, index: Index, key: Callable[[str], str], parts: tuple[str, ...], label: Path, split: str | None
    ) -> list[Path]:
        folders = self._tree.place(label).folders + flight_folders(parts[:-1])
        flight = None
        for start in range(len(folders) + 1):
            if (stems := index.get(folders[start:])) is None:
                continue
            found = stems.get(key(parts[-1])) or stems.get(key(unquote(parts[-1]))) or []
            # Splits and flights reuse file names, so a namesake elsewhere never stands in for a lost image.
            if split and (split in self._splits or not self._borrow):
                found = [image for image in found if self._tree.place(image).split in (split, None)]
            if flight:
                found = [image for image in found if flight in self._tree.place(image).folders]
            if found:
                return found
            flight = folders[-1] if folders else None
        return []

    def _nearest(self, images: list[Path], parts: tuple[str, ...], label: Path, split: str | None) -> Path:
        def likeness(image: Path) -> tuple[int, ...]:
            place = self._tree.place(image)
            return (
                shared_depth(image.parts[-2::-1], parts[-2::-1]),
                place.split == split,
                shared_depth(image.parts, label.parts),
                -len(place.folders),
                fold_name(image.name) == fold_name(parts[-1]),
                image.stem == Path(parts[-1]).stem,
            )

        best, second = sorted(images, key=likeness, reverse=True)[:2]
        if likeness(best) == likeness(second):
            raise OpenwaterError(
                f"{label}: '{parts[-1]}' could be {best} or {second}. "
                "Name the folder to use with data.images=FOLDER, or remove one of them."
            )
        return best
