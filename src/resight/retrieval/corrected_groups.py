"""Applying a user's names, merges and splits to automatic clusters."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from resight.ops.similarity import l2_normalize
from resight.retrieval.clustering import IndexArray
from resight.type_aliases import Float32Array


def apply_corrections(
    labels: IndexArray,
    anchors: Sequence[Hashable | None],
    embeddings: Float32Array,
    cannot_link: IndexArray,
) -> IndexArray:
    """Return labels in which rows with one anchor are together, and two anchors are apart.

    A row without an anchor joins the most similar anchor of its cluster, unless `cannot_link`
    pairs it with a row that has that label already.
    """
    corrected = labels.copy()
    anchor_labels: dict[Hashable, int] = {}
    anchored_rows: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, anchor in enumerate(anchors):
        if anchor is not None:
            label = anchor_labels.setdefault(anchor, -1 - len(anchor_labels))
            corrected[row] = label
            anchored_rows[labels[row]][label].append(row)
    conflicts = defaultdict(list)
    for first, second in cannot_link.tolist():
        conflicts[first].append(second)
        conflicts[second].append(first)
    centroids = {
        cluster: {label: l2_normalize(embeddings[rows].sum(0)) for label, rows in groups.items()}
        for cluster, groups in anchored_rows.items()
    }
    for row, anchor in enumerate(anchors):
        if anchor is None and labels[row] in centroids:
            excluded = corrected[conflicts[row]]
            candidates = [
                (float(centroid @ embeddings[row]), label)
                for label, centroid in centroids[labels[row]].items()
                if label not in excluded
            ]
            corrected[row] = max(candidates, default=(0, labels[row]))[1]
    return corrected
