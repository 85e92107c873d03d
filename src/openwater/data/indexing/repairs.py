"""From a record's rows to boxes that lie on the image, with every change accounted for."""

from openwater.data.formats.records import Box, Record, Row
from openwater.data.index import Repair
from openwater.errors import OpenwaterError

ROUNDING = 0.05  # pixels past the edge that come from writing fractions with six digits
STRAY_MARGIN = 0.1  # of the image's side
STRAY_SHARE = 0.01  # of a split's boxes; more strays than this are no slip of the hand

CLIPPED = "clipped to the image"
REORDERED = "corners put in order"
NO_AREA = "dropped: no area"
OUTSIDE = "dropped: outside the image"
REPEATED = "dropped: repeats another"


def repaired_rows(record: Record, width: int, height: int, repairs: list[Repair]) -> list[Row]:
    kept: dict[tuple[str | None, Box, bool], Row] = {}
    for row in record.rows:
        left, top, right, bottom = row.box
        actions = []
        box = row.box
        if not (0 <= left < right <= width and 0 <= top < bottom <= height):
            if right < left or bottom < top:
                (left, right), (top, bottom) = sorted((left, right)), sorted((top, bottom))
                actions.append(REORDERED)
            box = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
            if box[2] <= box[0] or box[3] <= box[1]:
                action = NO_AREA if left == right or top == bottom else OUTSIDE
                repairs.append(Repair(record.label_file, row.place, record.path.name, action, row.box))
                continue
            if max(-left, -top, right - width, bottom - height) > ROUNDING:
                actions.append(CLIPPED)
        if (key := (row.name, box, row.ignored)) in kept:
            actions = [REPEATED]
        else:
            kept[key] = row if box is row.box else row._replace(box=box)
        if actions:
            repairs.append(
                Repair(record.label_file, row.place, record.path.name, "; ".join(actions), row.box)
            )
    return list(kept.values())


def check_scale(records: list[Record]) -> None:
    """Stop if the boxes are in other units than their images, which no repair could mend."""
    rows = [(record, row, record.size) for record in records if record.size for row in record.rows]
    strays = [(record, row, size) for record, row, size in rows if _is_stray(row.box, *size)]
    if len(strays) > max(1, STRAY_SHARE * len(rows)) or (strays and len(strays) == len(rows)):
        record, row, (width, height) = strays[0]
        raise OpenwaterError(
            f"{record.label_file}, {row.place}: the box {_shown(row.box)} lies far outside "
            f"{record.path.name}, which is {width}×{height}. {len(strays):,} of {len(rows):,} boxes do: "
            "they were drawn on images of another size, or use another convention."
        )
    if rows and all(0 < max(row.box) < 2 for _, row, _ in rows):
        record, row, _ = rows[0]
        raise OpenwaterError(
            f"{record.label_file}, {row.place}: the box {_shown(row.box)} is within the image's first "
            "pixels, like all the others. They look like fractions, but this format takes pixels."
        )


def _is_stray(box: Box, width: int, height: int) -> bool:
    """Well past an edge, and centred outside."""
    left, top, right, bottom = box
    if 0 <= left + right <= 2 * width and 0 <= top + bottom <= 2 * height:
        return False
    return max(-left / width, -top / height, right / width - 1, bottom / height - 1) > STRAY_MARGIN


def _shown(box: Box) -> str:
    return "from ({:g}, {:g}) to ({:g}, {:g})".format(*box)
