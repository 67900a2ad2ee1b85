"""Boxes over time."""

from bisect import bisect_left
from collections.abc import Sequence

from resight.type_aliases import Box

type TimedBox = tuple[float, int, int, int, int]  # (time_s, *box_xyxy)


def interpolate_box(trajectory: Sequence[TimedBox], time_s: float) -> Box | None:
    """Return the box at `time_s`, or the nearest one beyond either end. None if there is none."""
    if not trajectory:
        return None
    index = bisect_left(trajectory, time_s, key=lambda point: point[0])
    if index in (0, len(trajectory)):
        return trajectory[max(0, index - 1)][1:]
    (start_s, *first), (end_s, *last) = trajectory[index - 1], trajectory[index]
    fraction = (time_s - start_s) / (end_s - start_s)
    left, top, right, bottom = (
        round(a + fraction * (b - a)) for a, b in zip(first, last, strict=True)
    )
    return left, top, right, bottom
