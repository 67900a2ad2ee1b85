"""Exact nearest neighbours by cosine, in bounded memory."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

_SIMILARITIES_PER_BLOCK = 1 << 22


def iter_similarity_blocks(
    queries: NDArray[np.float32], gallery: NDArray[np.float32]
) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """Yield (row offset, (block rows, gallery) cosines) for each block of `queries`."""
    rows = max(1, _SIMILARITIES_PER_BLOCK // max(1, len(gallery)))
    for offset in range(0, len(queries), rows):
        yield offset, queries[offset : offset + rows] @ gallery.T


def select_top_k(scores: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    """Return the columns of each row's `count` highest scores, best first; ties keep order."""
    rows, columns = scores.shape
    count = min(count, columns)
    if columns < 64 * count or not count:
        return np.argsort(-scores, axis=1, kind="stable")[:, :count]
    # The `count`-th highest of the group maxima is a lower bound on the top `count` scores.
    group_count = 8 * count
    group_maxima = (
        scores[:, : columns - columns % group_count].reshape(rows, -1, group_count).max(1)
    )
    lower_bound = np.partition(group_maxima, -count, axis=1)[:, -count, None]
    row, column = np.divmod(np.flatnonzero(scores >= lower_bound), columns)
    order = np.lexsort((-scores[row, column], row))
    return column[order][np.searchsorted(row, np.arange(rows))[:, None] + np.arange(count)]


def l2_normalize(embeddings: NDArray[np.floating]) -> NDArray[np.float32]:
    """Scale to unit length along the last axis."""
    norms = np.sqrt(np.einsum("...i,...i->...", embeddings, embeddings))[..., None]
    return np.asarray(embeddings / np.maximum(norms, 1e-30), np.float32)


def fuse_embeddings(
    embeddings: NDArray[np.float32], weights: NDArray[np.float32]
) -> NDArray[np.float32]:
    """(views, dimensions) and (views,) -> one unit embedding."""
    return l2_normalize(weights @ embeddings)


def sample_evenly[Element: np.generic](rows: NDArray[Element], count: int) -> NDArray[Element]:
    """Return at most `count` evenly spaced `rows`."""
    if len(rows) <= count:
        return rows
    return rows[np.linspace(0, len(rows) - 1, count).astype(np.intp)]
