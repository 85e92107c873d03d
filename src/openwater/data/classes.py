"""Class names: matching them whatever their case, and renaming, merging and dropping classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from openwater.data.formats.tree import fold_name
from openwater.data.index import NO_CLASS, Dataset, Frame, LabelledClass, Split
from openwater.data.indexing.assembly import IGNORED_NAME
from openwater.errors import OpenwaterError, suggest

Renames = Mapping[Any, Any] | None  # old name → new name, or None to drop it. YAML may make numbers of both
OTHERS = "*"  # as an old name: every class that is not named
SINGLE_CLASS = "object"


def class_key(name: object) -> str:
    """Equal for the spellings of one class."""
    return fold_name(" ".join(str(name).split()))


def find_class(name: object, classes: Sequence[str]) -> int:
    """Its index, or NO_CLASS."""
    if name in classes:
        return classes.index(name)
    key = class_key(name)
    return next((index for index, own in enumerate(classes) if class_key(own) == key), NO_CLASS)


def require_class(name: object, classes: Sequence[str], key: str) -> int:
    """The index of a class that the setting `key` names."""
    if (index := find_class(name, classes)) == NO_CLASS:
        raise OpenwaterError(f"{key}: there is no class {name}. {suggest(str(name), classes)}")
    return index


@dataclass(frozen=True)
class ClassMap:
    """What becomes of each class of a model or a data set."""

    names: tuple[str, ...]  # afterwards
    targets: tuple[int, ...]  # for each class before: an index into `names`, or NO_CLASS if it is dropped

    def members(self, target: int) -> list[int]:
        """The classes that become this one."""
        return [index for index, own in enumerate(self.targets) if own == target]

    def then(self, names: Sequence[str], targets: Sequence[int]) -> "ClassMap":
        """Followed by a second map, which has a target for each of `self.names`."""
        return ClassMap(tuple(names), tuple(NO_CLASS if t == NO_CLASS else targets[t] for t in self.targets))


def map_classes(classes: Sequence[str], renames: Renames, key: str = "classes") -> ClassMap:
    """Classes that get one name merge, and those that `renames` does not name stay as they are."""
    if not isinstance(renames, Mapping | None):
        raise OpenwaterError(f"{key} is written as {{ship:boat,person:swimmer,car:null}}, not as {renames}.")
    if not renames:
        return ClassMap(tuple(classes), tuple(range(len(classes))))
    given: dict[str, Any] = {}
    for old, new in renames.items():
        if old != OTHERS:
            require_class(old, classes, key)
        if class_key(old) in given:
            raise OpenwaterError(f"{key} names {old} twice. Keep one.")
        if new is not None and (type(new) not in (str, int, float) or not class_key(new)):
            raise OpenwaterError(f"{key}: {old} takes one new name, or null to drop it, not {new!r}.")
        given[class_key(old)] = new

    names: list[str] = []
    targets = []
    for name in classes:
        new = given.get(class_key(name), given.get(OTHERS, name))
        if new is not None and find_class(new, names) == NO_CLASS:
            names.append(" ".join(str(new).split()))
        targets.append(NO_CLASS if new is None else find_class(new, names))
    if not names:
        raise OpenwaterError(f"{key} drops every class. Keep at least one of {', '.join(classes)}.")
    return ClassMap(tuple(names), tuple(targets))


def match_classes(classes: Sequence[str], split: Split, renames: Renames = None) -> ClassMap:
    """From the classes of a model or another tool, through the user's `classes=`, to those of a split."""
    renamed = map_classes(classes, renames)
    for new in (renames or {}).values():
        if new is not None and class_in_split(new, split) is None:
            raise OpenwaterError(f"classes: the data has no class {new}. {suggest(str(new), split.classes)}")
    found = (class_in_split(name, split) for name in renamed.names)
    return renamed.then(split.classes, [NO_CLASS if index is None else index for index in found])


def class_in_split(name: object, split: Split) -> int | None:
    """Its index, NO_CLASS if `data.classes` dropped it, or None if the data never had it.

    A name that only the label files still have goes where `data.classes` took it.
    """
    if (index := find_class(name, split.classes)) != NO_CLASS:
        return index
    if (index := find_class(name, [own.name for own in split.labelled_as])) != NO_CLASS:
        return split.labelled_as[index].label
    return 0 if split.is_single_class else None


def without_idle_class_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    """For the digest of a request, which these keys change only when they are used."""
    kept = {key: value for key, value in config.items() if value or key not in ("classes", "single_class")}
    if isinstance(kept.get("classes"), Mapping):  # names and numbers cannot be sorted together
        kept["classes"] = {str(old): new for old, new in kept["classes"].items()}
    return kept


def with_classes(dataset: Dataset, renames: Renames, single_class: bool) -> Dataset:
    """The objects of a dropped class become regions that every class ignores."""
    if not isinstance(single_class, bool):
        raise OpenwaterError(f"data.single_class is true or false, not {single_class}.")
    if renames in (None, {}) and not single_class:
        return dataset
    mapped = map_classes(dataset.classes, renames, "data.classes")
    if unfit := [name for name in mapped.names if IGNORED_NAME.fullmatch(class_key(name))]:
        raise OpenwaterError(f"data.classes: {unfit[0]} is no class. To make ignore regions, write null.")
    if single_class:
        mapped = mapped.then([SINGLE_CLASS], [0] * len(mapped.names))
    splits = {name: _mapped_split(split, mapped, single_class) for name, split in dataset.splits.items()}
    return replace(dataset, classes=mapped.names, splits=splits)


def _mapped_split(split: Split, mapped: ClassMap, single_class: bool) -> Split:
    def category_id(target: int) -> int:
        """That of the class that the others joined, or else of the first."""
        members, namesake = mapped.members(target), find_class(mapped.names[target], split.classes)
        return split.category_ids[namesake if namesake in members else members[0]]

    targets = np.array([*mapped.targets, NO_CLASS])  # NO_CLASS indexes the last, and so stays
    return replace(
        split,
        frames=[_mapped_frame(frame, targets) for frame in split.frames],
        classes=mapped.names,
        category_ids=tuple(map(category_id, range(len(mapped.names)))),
        labelled_as=tuple(map(LabelledClass, split.classes, split.category_ids, mapped.targets)),
        is_single_class=single_class,
    )


def _mapped_frame(frame: Frame, targets: np.ndarray) -> Frame:
    labels = targets[frame.labels]
    ignored = frame.ignored | (labels == NO_CLASS)
    # One box that was labelled as two of the merged classes is one object.
    first: dict[tuple[float, ...], int] = {}
    for position, row in enumerate(np.column_stack([frame.boxes, labels, ignored]).tolist()):
        first.setdefault(tuple(row), position)
    kept = list(first.values())
    areas = None if frame.stated_areas is None else frame.stated_areas[kept]
    return replace(
        frame, boxes=frame.boxes[kept], labels=labels[kept], ignored=ignored[kept], stated_areas=areas
    )
