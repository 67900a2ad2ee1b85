"""Inferring which column of a box file is which, and which of its classes are people."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from resight.errors import ResightError

MOT_COLUMNS = ("frame", "id", "left", "top", "width", "height", "confidence")

# Each role's header names, without case or punctuation, in order of precedence.
_HEADER_NAMES = {
    "frame": "frame frameid frameno framenum framenumber frameidx frameindex",
    "id": "trackid trackerid track trackno objectid objid personid targetid id identity",
    "left": "left bbleft bboxleft boxleft x1 xmin minx xtl bbx bboxx x",
    "top": "top bbtop bboxtop boxtop y1 ymin miny ytl bby bboxy y",
    "right": "right bbright bboxright x2 xmax maxx xbr",
    "bottom": "bottom bbbottom bboxbottom y2 ymax maxy ybr",
    "center_x": "cx xc xcenter centerx xcentre centrex",
    "center_y": "cy yc ycenter centery ycentre centrey",
    "width": "bbwidth bboxwidth boxwidth bbw bboxw w width",
    "height": "bbheight bboxheight boxheight bbh bboxh h height",
    "confidence": "confidence conf score confidencescore probability prob flag",
    "class": "classname categoryname class cls classid category categoryid label",
}
_BOX_LAYOUTS = (
    ("left", "top", "right", "bottom"),
    ("center_x", "center_y", "width", "height"),
    ("left", "top", "width", "height"),
)
_PERSON_NAMES = frozenset({"person", "people", "pedestrian", "human"})
_MOT_PERSON_CLASSES = frozenset({"1", "2", "7"})  # pedestrian; on a vehicle; standing still
_NO_CLASS = frozenset({"", "-1"})


def map_header(cells: Sequence[str]) -> dict[str, int] | None:
    """Return the column index of each role, or None unless a frame and a box are named."""
    names = [re.sub(r"\(.*?\)|\[.*?\]|[^a-z0-9]", "", cell.lower()) for cell in cells]
    if names[:1] == [""] and cells[0] == "#":
        del names[0]  # "# frame id ...", as numpy.savetxt writes it
    columns = {}
    for role, candidates in _HEADER_NAMES.items():
        if name := next((name for name in candidates.split() if name in names), None):
            columns[role] = names.index(name)
    layout = next((roles for roles in _BOX_LAYOUTS if columns.keys() >= set(roles)), None)
    if layout is None or "frame" not in columns:
        return None
    roles = ("frame", "id", *layout, "confidence", "class")
    return {role: columns[role] for role in roles if role in columns}


def infer_mot_columns(rows: Sequence[Sequence[str]]) -> dict[str, int]:
    """Return the roles of rows without a header, which all have the same length.

    The eighth of ten columns is a world coordinate in MOTChallenge files. Trackers that put a class
    there leave the last one at -1.
    """
    column_count = len(rows[0])
    columns = {role: index for index, role in enumerate(MOT_COLUMNS[:column_count])}
    if column_count in (8, 9) or (
        column_count == 10 and all(normalize_class(row[9]) == "-1" for row in rows)
    ):
        is_fractional = (re.fullmatch(r"-?\d*[.,]\d+", normalize_class(row[7])) for row in rows)
        if not any(is_fractional):
            columns["class"] = 7
    return columns


def normalize_class(cell: str) -> str:
    """Give "0", "0.00" and "0.0e+00" one spelling, and "Person." and "person" another."""
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return re.sub(r"^\W+|\W+$", "", unicodedata.normalize("NFKC", cell).casefold())
    return str(int(value)) if value.is_integer() else str(value)


def select_person_classes(classes: Collection[str], has_scores: bool, file_name: str) -> set[str]:
    """Return those of `classes` that are people. `has_scores` is false for ground truth."""
    labelled = set(classes) - _NO_CLASS
    if labelled & _PERSON_NAMES:
        person_classes = _PERSON_NAMES
    elif "0" in labelled:  # COCO's 80 classes
        person_classes = frozenset({"0"})
    elif "1" in labelled or not labelled:  # with scores, COCO's 91 categories
        person_classes = frozenset({"1"}) if has_scores else _MOT_PERSON_CLASSES
    else:
        raise ResightError(
            f"{file_name} has no class for people among {', '.join(sorted(labelled)[:10])}: "
            "expected 0 (COCO), 1 (MOT) or the name 'person'"
        )
    return set(classes) & (person_classes | _NO_CLASS)
