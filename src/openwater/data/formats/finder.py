"""Which image a label means."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from openwater.data.formats.tree import Tree, fold_name, image_stem, path_parts, place_of, shared_depth
from openwater.errors import OpenwaterError


class ImageFinder:
    """Finds the image that a label means, through stale folders and changed case or extension.

    With `borrow`, a split that has no folder of images may use another's, as a list made later does.
    """

    def __init__(self, tree: Tree, images: Iterable[Path], borrow: bool = False) -> None:
        self._borrow = borrow
        self._tree = tree
        self._by_ending: dict[tuple[str, ...], dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
        self._splits = set()
        for image in images:
            folders, split = tree.place(image)
            self._splits.add(split)
            stem = image_stem(image.name)
            for start in range(len(folders) + 1):
                self._by_ending[folders[start:]][stem].append(image)

    def find(self, written: str, label: Path, split: str | None) -> Path | None:
        parts = path_parts(written)
        if not parts:
            return None
        folders = self._tree.place(label).folders + place_of(parts[:-1]).folders
        flight = None
        for start in range(len(folders) + 1):
            if (stems := self._by_ending.get(folders[start:])) is None:
                continue
            found = stems.get(image_stem(parts[-1])) or stems.get(image_stem(unquote(parts[-1]))) or []
            # Splits and flights reuse file names, so a namesake elsewhere never stands in for a lost image.
            if split and (split in self._splits or not self._borrow):
                found = [image for image in found if self._tree.place(image).split in (split, None)]
            if flight:
                found = [image for image in found if flight in self._tree.place(image).folders]
            if found:
                return found[0] if len(found) == 1 else self._nearest(found, parts, label, split)
            flight = folders[-1] if folders else None
        return None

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
