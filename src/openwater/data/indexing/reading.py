"""A folder of labels and images, read as it is."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from openwater.data.formats.layout import GETTING_DATA, read_parts
from openwater.data.formats.tree import Tree, words_in
from openwater.data.formats.yolo import YAML_SUFFIXES
from openwater.data.index import Dataset
from openwater.data.indexing.assembly import assemble
from openwater.data.indexing.clips import check_method, with_named_clips
from openwater.data.indexing.empty_sea import check_backgrounds, settle_unlabelled
from openwater.errors import OpenwaterError


def locate_root(root: str | Path) -> tuple[Path, Path | None]:
    """The data's folder and, if `root` names its JSON or its data.yaml instead, that file."""
    path = Path(str(root)).expanduser().resolve()
    if path.is_dir():
        return path, None
    if not path.exists():
        raise OpenwaterError(f"There is no folder {path}.\n{GETTING_DATA}")
    if path.suffix.lower() not in (".json", *YAML_SUFFIXES):
        raise OpenwaterError(f"data.root must be a folder, not {path}. If it is an archive, unpack it first.")
    return path.parents[1 if words_in(path.parent.name) == ("annotations",) else 0], path


def existing_path(key: str, value: str | Path, root: Path) -> Path:
    """A path given relative to the data's root or, failing that, to the working folder."""
    written = Path(str(value)).expanduser()
    for path in (root / written, written):
        if path.exists():
            # Links inside the root keep their place in it, since folder names give the splits.
            inside = path.is_relative_to(root) and ".." not in path.parts
            return path if inside else path.resolve()
    raise OpenwaterError(f"data.{key}={value} does not exist, either under {root} or from here.")


def read_folder(
    root: str | Path,
    *,
    format: str | None = None,
    labels: str | Path | Sequence[str | Path] | None = None,
    images: str | Path | None = None,
    names: str | Path | None = None,
    drawn_on: str | None = None,
    group_by: str = "auto",
    skip: Sequence[Path] = (),
) -> Dataset:
    """The splits that the files give, with the clips that can be told without decoding an image."""
    check_method(group_by)
    if drawn_on not in (None, "upright", "stored"):
        raise OpenwaterError(f"data.drawn_on must be upright, stored or null, not {drawn_on!r}.")
    folder, file = locate_root(root)
    if file and file.suffix.lower() in YAML_SUFFIXES:
        format, names = format or "yolo", names or file
    elif file:
        labels = labels or file
    chosen = [labels] if isinstance(labels, str | Path | int) else labels or []
    label_paths = [existing_path("labels", path, folder) for path in chosen]
    image_folder = existing_path("images", images, folder) if images else None

    tree = Tree(folder, label_paths, image_folder, [path.resolve() for path in skip])
    format, parts = read_parts(tree, format, existing_path("names", names, folder) if names else None)
    if skip:
        check_backgrounds(tree, parts, skip)
    dataset = assemble(folder.name, settle_unlabelled(tree, parts), drawn_on, tree.notes)
    frames = with_named_clips([f for split in dataset.splits.values() for f in split.frames], group_by, tree)
    folders = (folder, *filter(Path.is_dir, label_paths), *filter(None, [image_folder]), *skip)
    return replace(dataset.with_frames(frames), format=format, folders=folders)
