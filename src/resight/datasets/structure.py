"""Inferring which directory level or name field is the identity, the camera and the split."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NoReturn

from resight.datasets.patterns import LayoutPattern, escape_literal
from resight.errors import ResightError

type PathParts = Sequence[str]  # the directories of a relative path, then its file name

_SEPARATOR = "[-_ .]?"
_IDENTITY_WORD = "person|pedestrian|ped|identity|subject|pid|id"
_IDENTITY_DIRECTORY = re.compile(rf"({_IDENTITY_WORD}|p){_SEPARATOR}\d+", re.I)
_TRACK_DIRECTORY = re.compile(rf"(track|tracklet|trk)({_SEPARATOR}id)?{_SEPARATOR}\d+", re.I)
_CAMERA_DIRECTORY = re.compile(
    rf"(c|ch|channel|view){_SEPARATOR}\d+|view[-_ ][a-z]|(cam|camera|cctv)(\d+|(?-i:[A-Z])|[ab])"
    r"|(.*[-_ ])?(cam|camera|cctv)\d*[-_ ].+|.+[-_ ](cam|camera|cctv)\d*",
    re.I,
)
# Names of recordings, views and kinds of file, which are never identities.
_CONTAINER_NAME = re.compile(
    r"(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d([-_ T].*)?|.*\.(mp4|avi|mov|mkv)|MOT\d\d-.*"
    r"|(day|week|session|seq|sequence|video|vid|clip|scene|run|exp|take|batch|part|set|site|fold"
    r"|outfit|front|back|side|left|right|morning|afternoon|evening|night|indoor|outdoor|occluded"
    r"|partial|whole|detected|labell?ed|rgb|depth|thermal|infrared|pos|neg|raw|originals?"
    r"|(jpeg|png)?images?|imgs?|photos?|pictures?|frames?|crops?|thumbnails?|masks?|labels"
    rf"|annotations|segmentation[a-z]*)({_SEPARATOR}\d+|[-_ ][a-z])?",
    re.I,
)
# (benchmark, expression, layout). CUHK03's fields: camera pair, identity in the pair, view, index.
_NAME_FORMATS = (
    ("CUHK03", r"[1-5]_\d{3}_[12]_\d\d\.png", "{identity}_{identity}_{camera}_*"),
    ("CUHK01", r"\d{4}00[1-4]\.png", "{identity:4}{camera:3}"),
    ("WARD", r"\d{4}000[1-3]\d{4}\.png", "{identity:4}{camera:4}*"),
    ("MARS", r"[-\d]{4}C\dT\d{4}F\d+\.jpg", "{identity:4}C{camera}T*"),
    ("PKU-Reid", r"\d{3}_0[12]_[1-8]\.png", "{identity}_{camera}_*"),
    ("", r"(-1|\d+)_c\d.*", "{identity}_c{camera}*"),
)
# The same sets, sorted into a directory per identity.
_CAMERA_NAME_FORMATS = (
    (r"0[12]_[1-8]\.png", "{camera}_*"),
    (r"[1-5]_\d{3}_[12]_\d\d\.png", "?_???_{camera}_*"),
    (r"\d{4}000[1-3]\d{4}\.png", "????{camera:4}*"),
    (r"[-\d]{4}C\dT\d{4}F\d+\.jpg", "????C{camera}T*"),
)
_IDENTITY_IN_NAME = re.compile(rf"(.*[-_ ])??((?:{_IDENTITY_WORD}){_SEPARATOR})(\d+)", re.I)
_NUMBERED_NAME = re.compile(r"(-1|\d+)_(?:[cC]?\d)")
_WORD_NAME = re.compile(r"([^\W\d_]{3,})[-_ .]")
_FRAME_NAME = re.compile(r"[^\W\d_]+[-_ ]?\d")
_MAX_DISTINCT_FRACTION = 0.75  # of labels that repeat as identities do
_MAX_IDENTITY_DIGITS = 7  # a longer number is a date or a timestamp
_MIN_AGREEMENT = 0.9  # the fraction of names that decides a level's role; the rest are strays
_MIN_PAIRED_FILE_COUNT = 20


@dataclass(frozen=True)
class InferredLayout:
    layout: str
    benchmark: str = ""  # the benchmark that names its files in this way


def infer_layout(paths: Sequence[PathParts], split_level: int | None, name: str) -> InferredLayout:
    """Return the one plausible layout of `paths`, or raise an error that lists the alternatives.

    Args:
        paths: Relative paths, in NFC.
        split_level: The index of the directory level that holds the split, if any.
        name: The dataset's directory, for errors.
    """
    depths = sorted(len(parts) - 1 for parts in paths)
    depth = depths[int((1 - _MIN_AGREEMENT) * len(depths))]
    if not depth and depths[-1] and not _infer_name_layout([p[-1] for p in paths], False):
        depth = 1  # the files at the top are strays
    paths = [parts for parts in paths if len(parts) > depth]
    values = [{parts[level] for parts in paths} for level in range(depth)]
    segments = [
        "{split}" if level == split_level else _classify_level(names)
        for level, names in enumerate(values)
    ]
    candidates = [level for level, segment in enumerate(segments) if not segment]
    if labelled := [n for n in candidates if _match_most(_IDENTITY_DIRECTORY, values[n])]:
        candidates = labelled[:1]
    segments = [segment or "*" for segment in segments]
    file_names = [parts[-1] for parts in paths]

    if not candidates:
        constant = [n for n in range(depth) if len(values[n]) == 1 and n != split_level]
        is_paired = "{camera}" in segments or split_level is not None
        is_numbered = constant and re.fullmatch(r"\D{0,7}\d+", paths[0][constant[-1]])
        by_name = _infer_name_layout(file_names, is_paired)
        if by_name and not (is_numbered and by_name.layout == "{identity}_*" and is_paired):
            _validate_name_fields(file_names, by_name, segments, name)
            layout = by_name.layout
            if "{camera}" in segments:
                layout = re.sub(r"\{camera[^}]*\}\*?", "*", layout)
            tail = ["**"] * (depths[-1] > depth) + [layout]
            return InferredLayout("/".join(segments + tail), by_name.benchmark)
        if not constant or constant[-1] < depth - 1:
            raise ResightError(
                f"cannot tell who is in {name}/{'/'.join(paths[0])}: use a directory per identity "
                "or names like 0002_c1_0001.jpg, or set `layout` to a pattern such as "
                f"'{'/'.join([*segments, '{identity}_*'])}'"
            )
        candidates = constant[-1:]

    level, *deeper = candidates
    tail = ["**"]
    if "{camera}" not in segments:
        for expression, layout in _CAMERA_NAME_FORMATS:
            if _match_all(expression, file_names):
                tail = ["**", layout]

    def build_layout(*identity_levels: int) -> str:
        marked = ["{identity}" if n in identity_levels else s for n, s in enumerate(segments)]
        while marked[-1] == "*":
            marked.pop()
        return "/".join(marked + tail)

    for other in deeper:
        if _is_rival_level(paths, level, other, values):
            _refuse(name, paths[0], build_layout(level), build_layout(other))
    for outer in range(level):
        if _is_numbered_per_parent(paths, outer, level, segments[outer], values[level]):
            _refuse(name, paths[0], build_layout(level), build_layout(outer, level))
    if not labelled and (rival := _find_rival_name_layout(paths, level)):
        _refuse(name, paths[0], build_layout(level), "/".join([*segments, rival]))
    return InferredLayout(build_layout(level))


def _classify_level(names: set[str]) -> str:
    """Return the pattern of a directory level, or "" if it may be the identity."""
    if len(names) == 1:
        return escape_literal(*names)
    if _match_most(_CAMERA_DIRECTORY, names, 0.5):
        return "{camera}"
    return "*" if _match_most(_CONTAINER_NAME, names, 0.5) else ""


def _infer_name_layout(file_names: Sequence[str], is_paired: bool) -> InferredLayout | None:
    """`is_paired`: the files are in camera or split directories, where equal names correspond."""
    for benchmark, expression, layout in _NAME_FORMATS:
        if _match_all(expression, file_names):
            return InferredLayout(layout, benchmark)
    matches = [match for name in file_names if (match := _IDENTITY_IN_NAME.match(name))]
    if len(matches) > _MIN_AGREEMENT * len(file_names):
        return InferredLayout("*" * bool(matches[0][1]) + matches[0][2] + "{identity}*")
    numbers = [match[1] for name in file_names if (match := _NUMBERED_NAME.match(name))]
    if 2 * len(numbers) > len(file_names) and max(map(len, numbers)) <= _MAX_IDENTITY_DIGITS:
        return InferredLayout("{identity}_*")
    is_shared = is_paired and len(set(file_names)) < _MAX_DISTINCT_FRACTION * len(file_names)
    if is_shared and not any(map(_FRAME_NAME.match, file_names)):
        return InferredLayout("{identity}")
    return None


def _validate_name_fields(
    file_names: Sequence[str], inferred: InferredLayout, segments: Sequence[str], name: str
) -> None:
    """Refuse names like `1_0042_003.jpg`, whose second field groups the files like an identity."""
    if inferred.layout != "{identity}_*":
        return
    fields = [file_name.split("_") for file_name in set(file_names)]
    if min(map(len, fields)) < 3:
        return
    first, second = ({row[index] for row in fields} for index in (0, 1))
    if len(first) < len(second) and len({(row[0], row[1]) for row in fields}) < len(fields):
        layouts = ("{identity}_*", "{camera}_{identity}_*")
        _refuse(name, file_names[:1], *("/".join([*segments, layout]) for layout in layouts))


def _is_rival_level(
    paths: Sequence[PathParts], level: int, other: int, values: Sequence[set[str]]
) -> bool:
    """Whether the deeper level `other` is as likely as `level` to be the identity.

    Identities outnumber their own subdirectories, and a number below a name suggests a track.
    """
    child_count = len({(parts[level], parts[other]) for parts in paths})
    if child_count == len(values[level]) == len(values[other]):  # both group the files alike
        return False
    if _is_numbering(values[other]) and not _is_numbering(values[level]):
        return True
    return 2 * child_count >= len(values[level]) ** 2


def _is_numbered_per_parent(
    paths: Sequence[PathParts], outer: int, level: int, outer_segment: str, identities: set[str]
) -> bool:
    """Whether equal numbers below two directories may be different people, as track ids are."""
    if outer_segment == "{camera}":
        may_restart = _match_most(_TRACK_DIRECTORY, identities)
    else:
        may_restart = outer_segment == "*" and (
            _is_numbering(identities) or _match_most(_IDENTITY_DIRECTORY, identities)
        )
    return may_restart and len({(p[outer], p[level]) for p in paths}) > len(identities)


def _find_rival_name_layout(paths: Sequence[PathParts], level: int) -> str | None:
    """Return the layout of the file names if they, too, look like identities."""
    file_names = [parts[-1] for parts in paths]
    directory_count = len({parts[level] for parts in paths})
    inferred = _infer_name_layout(file_names, False)
    words = [match[1] for name in file_names if (match := _WORD_NAME.match(name))]
    if not inferred and (len(words) < len(paths) or _match_most(_CONTAINER_NAME, words)):
        # Two directories of equal names may be two cameras.
        is_paired = directory_count == 2 and 2 * len(set(file_names)) == len(paths)
        return "{identity}" if is_paired and len(paths) >= 2 * _MIN_PAIRED_FILE_COUNT else None
    layout = inferred.layout if inferred else "{identity}*"
    pattern = LayoutPattern(layout)
    pairs = {(p[level], labels.identity) for p in paths if (labels := pattern.parse_path(p[-1]))}
    repeat_limit = _MAX_DISTINCT_FRACTION * len(paths)
    # Names that spell out their labels contradict any directories that mix them.
    is_explicit = layout not in ("{identity}*", "{identity}_*")
    if is_explicit and 2 * directory_count <= len(pairs) < repeat_limit:
        return layout
    # Identities outnumber the directories that they are spread over, and have several images.
    identity_count = len({identity for _, identity in pairs})
    return layout if len(pairs) > directory_count**2 and identity_count < repeat_limit else None


def _is_numbering(names: Collection[str]) -> bool:
    return _match_most(re.compile(r"-?\d+"), names) or _match_most(_TRACK_DIRECTORY, names)


def _match_most(
    pattern: re.Pattern[str], names: Collection[str], fraction: float = _MIN_AGREEMENT
) -> bool:
    return sum(bool(pattern.fullmatch(name)) for name in names) >= fraction * len(names)


def _match_all(expression: str, names: Iterable[str]) -> bool:
    return all(map(re.compile(expression, re.DOTALL).fullmatch, names))


def _refuse(name: str, example: PathParts, *layouts: str) -> NoReturn:
    raise ResightError(
        f"{name} can be read in two ways, as in {'/'.join(example)}: set `layout` to "
        + " or to ".join(f"'{layout}'" for layout in layouts)
    )
