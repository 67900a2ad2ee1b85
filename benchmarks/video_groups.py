"""The groups that `group` finds in two videos whose people are known.

python benchmarks/video_groups.py ADL_RUNDLE_6_DIR one-by-one-person-detection.mp4
"""

import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from timing import print_table

import resight
from resight.io.mot import read_mot_detections
from resight.io.video import read_sequence_frame_rate
from resight.ops.boxes import compute_box_iou

# Model-labelled from frames 2 s apart: the clip's six visits lie between these times.
VISIT_BOUNDARIES_S = (0, 21, 48, 71, 90, 121)
MIN_IOU = 0.4


def build_sequence_labeller(sequence: Path) -> tuple[Callable[[resight.Entry], int | None], int]:
    """Return a function that gives the identity under most of a track's boxes, and their count."""
    truth, rate = read_mot_detections(sequence / "gt/gt.txt"), read_sequence_frame_rate(sequence)

    def get_identity(entry: resight.Entry) -> int | None:
        votes = Counter()
        for time_s, *box in entry.trajectory:
            people = truth.get(round(time_s * rate) + 1, [])
            iou = compute_box_iou(box, [person.box_xyxy for person in people])[0]
            if iou.max(initial=0) >= MIN_IOU:
                votes[people[iou.argmax()].track_id] += 1
        return max(votes, key=votes.get, default=None)

    return get_identity, len({person.track_id for people in truth.values() for person in people})


def get_visit(entry: resight.Entry) -> int:
    return sum(entry.box_time_s >= boundary_s for boundary_s in VISIT_BOUNDARIES_S)


def main(sequence: Path, clip: Path) -> None:
    rows = []
    for source, get_identity, identity_count in (
        (sequence, *build_sequence_labeller(sequence)),
        (clip, get_visit, len(VISIT_BOUNDARIES_S)),
    ):
        groups = resight.group(source)
        identities = [set(map(get_identity, group.members)) - {None} for group in groups]
        mixed_count, unlabelled_count = sum(len(i) > 1 for i in identities), identities.count(set())
        found_count = len(set().union(*identities))
        rows.append(
            (source.name, identity_count, len(groups), found_count, mixed_count, unlabelled_count)
        )
    print_table(("", "People", "Groups", "People in a group", "Mixed", "Of nobody labelled"), *rows)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
