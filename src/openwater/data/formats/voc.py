"""Pascal VOC XML, including DIOR."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from openwater.data.formats.finder import ImageFinder
from openwater.data.formats.records import (
    Part,
    Record,
    Row,
    enclosing_box,
    flagged_row,
    number_classes,
    parse_numbers,
    read_limited,
    read_lines,
    stated_size,
)
from openwater.data.formats.split_lists import into_parts
from openwater.data.formats.tree import Tree, image_stem, path_parts
from openwater.errors import OpenwaterError

CORNERS = ("xmin", "ymin", "xmax", "ymax")
DIOR_SIZE = (800, 800)


def find(tree: Tree) -> list[Path]:
    """Every XML file beside a VOC file or in a folder of labels, so that a damaged one is not passed over."""
    files = tree.labels(".xml")
    folders: set[Path] = set()
    for file in files:
        if file.parent not in folders:
            content = read_limited(file).replace(b"\0", b"")  # the tag reads the same in UTF-16
            if b"<annotation>" in content or b"<annotation " in content:
                folders.add(file.parent)
    return [file for file in files if file.parent in folders or (folders and tree.is_among_labels(file))]


def read(tree: Tree, files: list[Path]) -> list[Part]:
    finder = ImageFinder(tree, tree.images)
    records, resized, foreign = [], [], []
    for file in files:
        root = _parse(file)
        if root.tag != "annotation":
            foreign.append(file)
            continue
        size = stated_size(_text(root, "size/width"), _text(root, "size/height"), file, "<size>")
        record = Record(_image(root, file, tree, finder), file, size=size)
        record.rows = [_row(element, file) for element in root.findall("object")]
        is_dior = _text(root, "source/database") == "DIOR" or file.parent.name == "Horizontal Bounding Boxes"
        if is_dior and size != DIOR_SIZE and record.path.is_file():
            record.size = None
            resized.append(file)
        records.append(record)
    if foreign:
        tree.notes.append(
            f"XML files that are not VOC were passed over: {len(foreign):,}, such as {foreign[0]}."
        )
    if resized:
        tree.notes.append(
            f"DIOR files that state a size other than 800×800 take their image's size: {len(resized):,}, "
            f"such as {resized[0]}."
        )
    seen = {row.name for record in records for row in record.rows if row.name}
    return into_parts(tree, records, number_classes([*_declared_names(tree), *sorted(seen)]))


def _parse(file: Path) -> Element:
    """ElementTree's own parser would expand entities, and would not give line numbers."""
    builder, parser = TreeBuilder(), expat.ParserCreate()

    def start(tag: str, _: dict[str, str]) -> None:
        builder.start(tag, {"place": f"line {parser.CurrentLineNumber}"} if tag == "object" else {})

    def refuse_entity(*_: Any) -> None:
        raise OpenwaterError(
            f"{file}, line {parser.CurrentLineNumber}: XML entities are not expanded. Write the text itself."
        )

    parser.StartElementHandler, parser.EndElementHandler = start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(read_limited(file), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise OpenwaterError(
            f"{file}, line {parser.CurrentLineNumber}: the XML is cut off, damaged or not UTF-8 ({error})."
        ) from error
    return builder.close()


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _image(root: Element, file: Path, tree: Tree, finder: ImageFinder) -> Path:
    # Files get renamed in pairs while <filename> goes stale, so the label's own name comes first.
    stated = (path_parts(_text(root, "filename")) or ("",))[-1]
    own = stated if image_stem(stated) == image_stem(file.stem) else file.stem
    split = tree.place(file).split
    found = finder.find(own, file, split) or finder.find(stated, file, split)
    return found or file.with_name(own if own == stated else f"{own}.jpg")


def _row(element: Element, file: Path) -> Row:
    place, name = element.attrib["place"], _text(element, "name")
    if not name:
        raise OpenwaterError(f"{file}, {place}: the object has no <name>.")
    corners = [_text(element, f"bndbox/{corner}") for corner in CORNERS]
    points = [point.text for point in element.findall("polygon//") if point.tag[0] in "xy"]
    if all(corners):
        left, top, right, bottom = parse_numbers(corners, file, place)
    elif len(points) >= 6:
        left, top, right, bottom = enclosing_box(parse_numbers(points, file, place))
    else:
        raise OpenwaterError(f"{file}, {place}: the object needs a <bndbox> with {', '.join(CORNERS)}.")
    flags = {child.tag: child.text for child in element}
    flags |= {_text(a, "name"): _text(a, "value") for a in element.findall("attributes/attribute")}  # CVAT
    return flagged_row(place, name, (left, top, right, bottom), flags)


def _declared_names(tree: Tree) -> list[str]:
    """VOC has no order of classes, but CVAT and LabelImg leave a list."""
    for file in tree.others:
        if file.name.lower() in ("labelmap.txt", "classes.txt"):
            names = [line.split(":")[0] for _, line in read_lines(file) if not line.startswith("#")]
            return [name for name in names if name != "background"]
    return []
