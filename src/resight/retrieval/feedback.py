"""Relevance feedback: refining a query with confirmed and rejected hits."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from resight.errors import ResightError
from resight.gallery.backends.memory import InMemoryIndex
from resight.gallery.entries import EntryFilter, SearchIndex
from resight.io.files import PathLike
from resight.ops.similarity import l2_normalize
from resight.results import Hit
from resight.type_aliases import Float32Array

type FeedbackItem = Hit | PathLike | int  # a hit, its path, or the id of a gallery's entry

# Chosen on Partial-REID's identities 1 to 30. Without confirmed hits, a larger weight ranks worse.
REJECTED_WEIGHT = 0.2


@dataclass(frozen=True, eq=False)
class RefinedQuery:
    embedding: Float32Array
    confirmed: frozenset[int]  # ids in the source
    rejected: frozenset[int]


def refine_query(
    source: SearchIndex,
    embedding: Float32Array,
    confirmed: Sequence[FeedbackItem],
    rejected: Sequence[FeedbackItem],
) -> RefinedQuery:
    """Add the confirmed hits to `embedding`, and subtract a fraction of the rejected ones."""
    positives = [_resolve_item(source, embedding, item, "confirm") for item in confirmed]
    negatives = [_resolve_item(source, embedding, item, "reject") for item in rejected]
    positive_ids, negative_ids = (
        frozenset(i for ids, _ in items for i in ids) for items in (positives, negatives)
    )
    if positive_ids & negative_ids:
        raise ResightError("a hit is both confirmed and rejected: list it in only one of them")
    embedding = l2_normalize(np.sum([embedding, *(view for _, view in positives)], axis=0))
    if negatives:
        embedding = l2_normalize(
            embedding - REJECTED_WEIGHT * np.mean([v for _, v in negatives], axis=0)
        )
    return RefinedQuery(embedding, positive_ids, negative_ids)


def _resolve_item(
    source: SearchIndex, query: Float32Array, item: FeedbackItem, verb: str
) -> tuple[Sequence[int], Float32Array]:
    """Return the ids of `item` in `source`, if it has any there, and its embedding."""
    if isinstance(item, int):
        if isinstance(source, InMemoryIndex):
            raise ResightError(f"only a gallery's entries have ids: {verb} the path of a hit")
        return [item], source.get_embeddings(np.array([item]))[0]
    if isinstance(item, Hit):
        nearest = source.find_nearest(
            item.embedding, 1, EntryFilter(path=os.path.abspath(item.path))
        )
        ids = nearest.ids.tolist()
        if ids == [item.id]:
            return item.ids, item.embedding  # from this source, so all its tracks are known
        return ids, item.embedding
    nearest = source.find_nearest(query, 1, EntryFilter(path=os.path.abspath(item)))
    if not nearest.searched:
        raise ResightError(f"{item} is not in the source: {verb} the path of a hit")
    return nearest.ids.tolist(), nearest.embeddings[0]  # the file's entry nearest to the query
