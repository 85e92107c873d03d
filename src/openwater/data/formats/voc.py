"""Pascal VOC XML, including DIOR and the rotated boxes of CVAT and roLabelImg."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from openwater.data.formats.finder import ImageFinder
from openwater.data.formats.records import (
    Box,
    Part,
    Record,
    Row,
    flagged_row,
    parse_numbers,
    read_limited,
    stated_size,
    turned_box,
    with_rotation,
)
from openwater.data.formats.split_lists import into_parts
from openwater.data.formats.text import classes_by_name
from openwater.data.formats.tree import Tree
from openwater.errors import OpenwaterError

CORNERS = ("xmin", "ymin", "xmax", "ymax")
ROTATED = ("cx", "cy", "w", "h", "angle")
LARGEST_RADIANS = 6.3  # a full turn, however it was rounded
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
        record = Record(finder.find_own(file, _text(root, "filename")), file, size=size)
        record.rows = [_row(element, file) for element in root.findall("object") or root.iter("object")]
        if not record.rows and any(element.tag.endswith("bndbox") for element in root.iter()):
            raise OpenwaterError(f"{file}: each box must be inside an <object>, as in Pascal VOC's format.")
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
    return into_parts(tree, records, classes_by_name(tree, records))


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


def _row(element: Element, file: Path) -> Row:
    place, name = element.attrib["place"], _text(element, "name")
    if not name:
        raise OpenwaterError(f"{file}, {place}: the object has no <name>.")
    flags = {child.tag: child.text for child in element}
    if "attributes" in flags:  # CVAT
        flags |= {_text(a, "name"): _text(a, "value") for a in element.findall("attributes/attribute")}
    corners = _children(element, "bndbox", CORNERS)
    if corners:
        left, top, right, bottom = parse_numbers(corners, file, place)
        rotation = (flags.get("rotation") or "").strip()
        box = with_rotation((left, top, right, bottom), rotation, file, place)
    else:
        box = _box_around_shape(element, file, place)
    return flagged_row(place, name, box, flags)


def _children(element: Element, tag: str, names: tuple[str, ...]) -> list[str]:
    """The text of each of these inside `tag`, or nothing if any is lacking."""
    shape = element.find(tag)
    values = [] if shape is None else [_text(shape, name) for name in names]
    return values if all(values) else []


def _box_around_shape(element: Element, file: Path, place: str) -> Box:
    if rotated := _children(element, "robndbox", ROTATED):
        x, y, width, height, angle = parse_numbers(rotated, file, place)
        if abs(angle) > LARGEST_RADIANS:
            raise OpenwaterError(
                f"{file}, {place}: the angle {angle:g} looks like degrees, but <robndbox> takes radians."
            )
        return turned_box(x, y, width, height, angle)
    for shape in ("polygon", "robndbox"):  # DIOR's oriented boxes are four corners
        across, down = (
            parse_numbers([p.text for p in element.findall(f"{shape}//") if p.tag[0] == axis], file, place)
            for axis in "xy"
        )
        if len(across) == len(down) >= 3:
            return min(across), min(down), max(across), max(down)
    raise OpenwaterError(
        f"{file}, {place}: the object needs a <bndbox> with {', '.join(CORNERS)}, "
        f"a <robndbox> with {', '.join(ROTATED)}, or a <polygon>."
    )
