"""CMC, mAP and mINP, without sorting the gallery or holding every distance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from resight.errors import ResightError
from resight.ops.similarity import iter_similarity_blocks
from resight.results import Scores


@dataclass(frozen=True)
class LabelledEmbeddings:
    """Unit embeddings, (n, dimensions), each with an identity and a camera."""

    embeddings: NDArray[np.float32]
    identities: ArrayLike
    cameras: ArrayLike
    contents: ArrayLike | None = None  # equal for copies of one image


def compute_ranking_metrics(
    query: LabelledEmbeddings, gallery: LabelledEmbeddings, protocol: str, *, rerank: bool = False
) -> Scores:
    """Rank the gallery by cosine for each query, excluding its identity in its own camera.

    Its copies in other cameras are excluded too. A query with no remaining match is skipped and
    counted. An impostor that ties with a match is ranked above it, so that a model with constant
    embeddings cannot score well.
    """
    query_identities, gallery_identities = _encode_labels(query.identities, gallery.identities)
    query_cameras, gallery_cameras = _encode_labels(query.cameras, gallery.cameras)
    query_contents, gallery_contents = query_cameras, gallery_cameras
    if query.contents is not None and gallery.contents is not None:
        query_contents, gallery_contents = _encode_labels(query.contents, gallery.contents)
    by_identity = np.argsort(gallery_identities, kind="stable")
    starts = np.searchsorted(gallery_identities[by_identity], query_identities, side="left")
    ends = np.searchsorted(gallery_identities[by_identity], query_identities, side="right")

    rows = []  # per query: the first match's rank, average precision, inverse negative penalty
    blocks = iter_similarity_blocks
    if rerank and len(query_identities) and len(gallery_identities):
        from resight.metrics.reranking import (
            iter_reranked_blocks as blocks,  # SciPy is slow to import
        )
    for offset, similarities in blocks(query.embeddings, gallery.embeddings):
        for index, row in enumerate(similarities, offset):
            same_identity = by_identity[starts[index] : ends[index]]
            is_match = gallery_cameras[same_identity] != query_cameras[index]
            is_match &= gallery_contents[same_identity] != query_contents[index]
            matches = row[same_identity[is_match]]
            if len(matches):
                row[same_identity] = -np.inf
                ranks = _compute_match_ranks(matches, impostors=row)
                precisions = np.arange(1, len(ranks) + 1) / ranks
                rows.append((ranks[0], precisions.mean(), precisions[-1]))
    if not rows:
        raise ResightError(
            "no query has a match in the gallery: each needs another image of the same person, "
            "not a copy of itself, and from another camera if cameras are given"
        )
    first, average_precision, penalty = np.array(rows).T
    return Scores(
        rank1=float(np.mean(first <= 1)),
        rank5=float(np.mean(first <= 5)),
        rank10=float(np.mean(first <= 10)),
        map=float(average_precision.mean()),
        minp=float(penalty.mean()),
        queries=len(rows),
        skipped_queries=len(query_identities) - len(rows),
        protocol=protocol,
    )


def _compute_match_ranks(
    matches: NDArray[np.float32], impostors: NDArray[np.float32]
) -> NDArray[np.intp]:
    """Return the matches' 1-based ranks. Only impostors above the worst match affect them."""
    matches = np.sort(matches)[::-1]
    higher_impostors = np.sort(impostors[impostors >= matches[-1]])
    return (
        len(higher_impostors)
        - np.searchsorted(higher_impostors, matches)
        + np.arange(1, len(matches) + 1)
    )


def _encode_labels(first: ArrayLike, second: ArrayLike) -> list[NDArray[np.intp]]:
    """Encode two label lists with shared integers. The integer 7 and "7" are one label."""
    texts = [np.asarray(labels).astype(str) for labels in (first, second)]
    codes = np.unique(np.concatenate(texts), return_inverse=True)[1]
    return np.split(codes, [len(texts[0])])
