"""Reading box files: MOTChallenge rows, or any table whose header names its columns."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from resight.errors import ResightError
from resight.io.box_columns import (
    MOT_COLUMNS,
    infer_mot_columns,
    map_header,
    normalize_class,
    select_person_classes,
)
from resight.io.numeric_table import NumberFormat, Row, infer_number_format, is_numeric, read_rows
from resight.ops.boxes import Detection, clip_box
from resight.ops.skipping import format_count, summary_log

_MIN_COLUMN_COUNT = 5  # a frame and a box
_MOT_COLUMN_COUNTS = range(6, 11)
_MAX_COORDINATE = 1_000_000
_MIN_UPRIGHT_ASPECT_RATIO = 1.2
_EXPECTED = "expected frame,id,left,top,width,height, or a header such as frame,id,x1,y1,x2,y2"


@dataclass(frozen=True)
class _BoxRow:
    frame: int
    track_name: str | None
    box_xyxy: tuple[float, float, float, float]  # pixels count from 1
    confidence: float | None
    class_name: str


def read_mot_detections(file: Path) -> dict[int, list[Detection]]:
    """Return the people of each frame, by frame number from 1.

    Logs how the columns were read, and the count of dropped rows for each reason.
    """
    rows, delimiter = read_rows(file, _MIN_COLUMN_COUNT)
    columns, rows, has_header = _find_columns(file, rows)
    numeric_columns = [index for role, index in columns.items() if role != "class"]
    number_format = infer_number_format(
        (row.cells[index] for row in rows for index in numeric_columns), delimiter
    )
    boxes = [_parse_row(file, row, columns, number_format) for row in rows]
    _validate_geometry(file, boxes, has_header)
    kept, drop_counts = _select_people(file, boxes)
    if not kept:
        raise ResightError(f"{file} has no usable box: {_format_drop_counts(drop_counts)}")

    if all(box.class_name in ("", "-1") for box in boxes):
        columns.pop("class", None)
    notes = [f"columns {', '.join(sorted(columns, key=columns.__getitem__))}"]
    if person_classes := {box.class_name for box in kept} - {"", "-1"}:
        notes.append(f"people are class {', '.join(sorted(person_classes))}")
    frame_offset = int(any(box.frame == 0 for box in boxes))
    notes.append(f"frames count from {1 - frame_offset}")
    track_ids = _assign_track_ids(kept)
    notes.append("ids are kept as tracks" if track_ids else "resight tracks the boxes")
    summary_log.info("%s: read %s; %s", file, format_count(len(kept), "row"), "; ".join(notes))
    _report_dropped_rows(file, drop_counts)

    # Some detectors give margins or percentages, not probabilities.
    max_confidence = max(1, *(box.confidence or 0 for box in kept))
    frames = defaultdict(list)
    for box in kept:
        left, top, right, bottom = (round(value - 1) for value in box.box_xyxy)
        confidence = box.confidence / max_confidence if box.confidence and box.confidence > 0 else 1
        frames[box.frame + frame_offset].append(
            Detection((left, top, right, bottom), confidence, track_ids.get(box.track_name))
        )
    return dict(frames)


def validate_box_coverage(
    file: Path,
    detections: Mapping[int, Sequence[Detection]],
    frame_size: tuple[int, int],
    last_frame_number: int,
) -> None:
    """Report the boxes that the video does not contain. Raises if it contains none."""
    width, height = frame_size
    drop_counts = Counter[str]()
    for frame_number, boxes in detections.items():
        if frame_number > last_frame_number:
            drop_counts[f"after the last frame, {last_frame_number}"] += len(boxes)
        elif count := sum(clip_box(box.box_xyxy, frame_size) is None for box in boxes):
            drop_counts[f"outside the {width}x{height} frame, or under 4 pixels in it"] += count
    if drop_counts.total() == sum(map(len, detections.values())):
        raise ResightError(f"{file} does not fit the video: {_format_drop_counts(drop_counts)}")
    _report_dropped_rows(file, drop_counts)


def _find_columns(file: Path, rows: list[Row]) -> tuple[dict[str, int], list[Row], bool]:
    """Return each role's column index, the data rows, and whether a header named the columns."""
    start = next(
        (i for i, row in enumerate(rows) if sum(map(is_numeric, row.cells)) >= _MIN_COLUMN_COUNT),
        len(rows),
    )
    columns, header = None, None
    for row in rows[:start]:  # titles, comments and the header
        if found := map_header(row.cells):
            columns, header = found, row.cells
        elif any(map(is_numeric, row.cells[:1])) or (
            len(row.cells) >= _MIN_COLUMN_COUNT and row is rows[start - 1] and not columns
        ):
            raise ResightError(f"{file}, line {row.line_number} is not understood: {_EXPECTED}")
    data = [row for row in rows[start:] if row.cells != header and row.cells[0][:1] != "#"]
    if not data:
        raise ResightError(f"{file} lists no boxes: {_EXPECTED}")
    has_header = header is not None
    if columns == {role: index for index, role in enumerate(MOT_COLUMNS[:6])} and all(
        map(_has_mot_confidence, data)
    ):
        columns, header = None, None  # the header names only the first six columns of MOT rows
    column_count = len(header or min(data, key=lambda row: len(row.cells)).cells)
    for row in data:
        if not header and len(row.cells) not in _MOT_COLUMN_COUNTS:
            raise ResightError(
                f"{file}, line {row.line_number} has {len(row.cells)} columns: {_EXPECTED}"
            )
    for row in data:
        if len(row.cells) > column_count:
            raise ResightError(
                f"{file}, line {row.line_number} has {len(row.cells)} columns where others have "
                f"{column_count}: a number may contain the delimiter, as in 1,293.5"
            )
    if not header and column_count > 6 and all(map(_has_split_thousand, data)):
        raise ResightError(
            f"{file}: left seems to be split at a thousands separator, as in "
            f"{','.join(data[0].cells[2:4])}; remove it, or name the columns in a header"
        )
    data = [Row(row.line_number, [*row.cells, *[""] * column_count][:column_count]) for row in data]
    return columns or infer_mot_columns([row.cells for row in data]), data, has_header


def _has_mot_confidence(row: Row) -> bool:
    """Whether the seventh cell is from -1 to 1, and so is not a height that was shifted there."""
    cell = normalize_class(row.cells[6]) if len(row.cells) > 6 else ""
    return bool(re.fullmatch(r"-?(1|0(\.\d+)?)", cell))


def _has_split_thousand(row: Row) -> bool:
    is_grouped = re.fullmatch(r"[1-9],\d{3}(\.\d+)?", ",".join(row.cells[2:4]))
    return bool(is_grouped) and not _has_mot_confidence(row)


def _parse_row(
    file: Path, row: Row, columns: Mapping[str, int], number_format: NumberFormat
) -> _BoxRow:
    cells = {role: row.cells[index] for role, index in columns.items()}

    def parse(role: str) -> float:
        try:
            value = number_format.parse(cells[role])
            if role == "frame" and not (value >= 0 and value.is_integer()):
                raise ValueError(f"{cells[role]!r} is not a whole number of 0 or more")
            if role not in ("frame", "id") and abs(value) > _MAX_COORDINATE:
                raise ValueError(f"{cells[role]} is over the limit of {_MAX_COORDINATE:,}")
        except ValueError as error:
            raise ResightError(f"{file}, line {row.line_number}, {role}: {error}") from None
        return value

    frame = round(parse("frame"))
    if "right" in cells:
        box = parse("left"), parse("top"), parse("right"), parse("bottom")
    else:
        width, height = parse("width"), parse("height")
        if "center_x" in cells:
            left, top = parse("center_x") - width / 2, parse("center_y") - height / 2
        else:
            left, top = parse("left"), parse("top")
        box = left, top, left + width, top + height
    track_name = cells.get("id") or None
    if track_name and is_numeric(track_name):
        track_name = normalize_class(str(parse("id"))) if parse("id") >= 0 else None
    confidence = parse("confidence") if cells.get("confidence") else None
    return _BoxRow(frame, track_name, box, confidence, normalize_class(cells.get("class", "")))


def _validate_geometry(file: Path, boxes: Sequence[_BoxRow], has_header: bool) -> None:
    """Refuse fractions of the frame, and corners where the absence of a header implies sizes."""
    corners = np.array([box.box_xyxy for box in boxes])
    origins, sizes = corners[:, :2], corners[:, 2:] - corners[:, :2]
    if np.abs(origins).max() <= 1 and 0 < sizes.max() <= 1:
        raise ResightError(f"{file} has coordinates from 0 to 1: expected pixels")
    sizes_if_corners = sizes - origins
    if has_header or not ((sizes_if_corners > 0).all() and (sizes > 0).all()):
        return
    aspect_ratio, aspect_ratio_if_corners = (
        np.median(size[:, 1] / size[:, 0]) for size in (sizes, sizes_if_corners)
    )
    # People are taller than wide, and a box's width does not follow its position.
    if aspect_ratio < _MIN_UPRIGHT_ASPECT_RATIO < aspect_ratio_if_corners or (
        len(boxes) >= 10 and sizes_if_corners[:, 0].std() < sizes[:, 0].std() / 2
    ):
        raise ResightError(
            f"{file} seems to hold corners in columns 5 and 6, where MOT rows have sizes: start it "
            "with the header frame,id,x1,y1,x2,y2 or frame,id,left,top,width,height"
        )


def _select_people(file: Path, boxes: Sequence[_BoxRow]) -> tuple[list[_BoxRow], Counter[str]]:
    """Return the rows to search, and the count of the others for each reason."""
    confidences = {box.confidence for box in boxes} - {None}
    # -1 stands for "no confidence", unless the detector gives negative scores.
    placeholder = -1 if all(c == -1 or (c or 0) >= 0 for c in confidences) else None
    classes = {box.class_name for box in boxes if box.confidence != 0}
    person_classes = select_person_classes(classes, not confidences <= {-1, 0, 1}, str(file))
    kept: dict[_BoxRow, None] = {}
    drop_counts = Counter[str]()
    for box in boxes:
        left, top, right, bottom = box.box_xyxy
        if box.confidence == 0:
            drop_counts["with confidence 0, which means 'ignore'"] += 1
        elif box.class_name not in person_classes:
            drop_counts[f"of class {box.class_name}, which is not a person"] += 1
        elif box.confidence != placeholder and (box.confidence or 0) < 0:
            drop_counts["with a negative confidence"] += 1
        elif right <= left or bottom <= top:
            drop_counts["with no area"] += 1
        elif box in kept:
            drop_counts["repeating an earlier one"] += 1
        else:
            kept[box] = None
    return list(kept), drop_counts


def _assign_track_ids(boxes: Sequence[_BoxRow]) -> dict[str | None, int]:
    """Map names to ids. Empty if one name is twice in a frame, as it then is not a track."""
    keys = [(box.frame, box.track_name) for box in boxes if box.track_name]
    if len(set(keys)) < len(keys):
        return {}
    names = dict.fromkeys(name for _, name in keys)
    are_numbers = all(name.isdecimal() for name in names)
    return {name: int(name) if are_numbers else index for index, name in enumerate(names)}


def _report_dropped_rows(file: Path, drop_counts: Counter[str]) -> None:
    if drop_counts:
        summary_log.warning("%s: dropped %s", file, _format_drop_counts(drop_counts))


def _format_drop_counts(drop_counts: Counter[str]) -> str:
    return "; ".join(
        f"{format_count(count, 'row')} {reason}" for reason, count in drop_counts.most_common()
    )
