"""Average-linkage clustering of embeddings with cannot-link pairs, in bounded memory."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from resight.ops.similarity import iter_similarity_blocks
from resight.type_aliases import Float32Array

type IndexArray = NDArray[np.intp]

_EXCLUDED = -np.inf
_MIN_PASS_FRACTION = 1 / 32  # of the clusters, that a pass must merge or retire to be repeated


def cluster_average_linkage(
    embeddings: Float32Array,
    threshold: float,
    cannot_link: ArrayLike = (),
    penalties: Float32Array | None = None,
) -> IndexArray:
    """Merge clusters while their mean cosine exceeds `threshold`; return a label per embedding.

    No cluster holds both rows of a pair in `cannot_link`, (n, 2). The dot product of two rows of
    `penalties` is subtracted from their cosine. The time is quadratic at worst.
    """
    pairs = np.reshape(np.asarray(cannot_link, np.intp), (-1, 2))
    clusters = _Clusters(embeddings, pairs, embeddings[:, :0] if penalties is None else penalties)
    active = np.arange(len(embeddings))
    while len(active) > 1:
        count, active = len(active), _merge_mutual_neighbors(clusters, active, threshold)
        if count - len(active) <= _MIN_PASS_FRACTION * count:  # as among copies of one image
            _follow_neighbor_chains(clusters, active, threshold)
            break
    return clusters.labels


class _Clusters:
    """The mean similarity of two clusters is the signed dot product of their centroids."""

    def __init__(
        self, embeddings: Float32Array, cannot_link: IndexArray, penalties: Float32Array
    ) -> None:
        self.labels = np.arange(len(embeddings))
        self.centroids = np.hstack([embeddings, penalties])
        self.signs = np.repeat(
            np.array([1, -1], np.float32), [embeddings.shape[1], penalties.shape[1]]
        )
        self.cannot_link = np.concatenate([cannot_link, cannot_link[:, ::-1]])
        self._sizes = np.ones(len(embeddings), np.float32)

    def merge(self, kept: IndexArray, absorbed: IndexArray) -> None:
        self._sizes[kept] += self._sizes[absorbed]
        weights = (self._sizes[absorbed] / self._sizes[kept])[:, None]
        self.centroids[kept] += weights * (self.centroids[absorbed] - self.centroids[kept])
        new_labels = np.arange(len(self.labels))
        new_labels[absorbed] = kept
        self.labels, self.cannot_link = new_labels[self.labels], new_labels[self.cannot_link]

    def find_excluded_pairs(self, active: IndexArray) -> IndexArray:
        """Return the cannot-link pairs among `active`, as indices into it."""
        indices = np.full(len(self.labels), -1)
        indices[active] = np.arange(len(active))
        pairs = indices[self.cannot_link]
        return np.asarray(pairs[(pairs >= 0).all(1)])


def _merge_mutual_neighbors(
    clusters: _Clusters, active: IndexArray, threshold: float
) -> IndexArray:
    """Return the clusters that may merge again. Average linkage is reducible, so this is exact."""
    centroids, (rows, columns) = clusters.centroids[active], clusters.find_excluded_pairs(active).T
    nearest, similarity = np.empty_like(active), np.empty(len(active))
    for offset, cosines in iter_similarity_blocks(centroids * clusters.signs, centroids):
        np.fill_diagonal(cosines[:, offset:], _EXCLUDED)
        block = slice(offset, offset + len(cosines))
        is_in_block = (block.start <= rows) & (rows < block.stop)
        cosines[rows[is_in_block] - offset, columns[is_in_block]] = _EXCLUDED
        nearest[block], similarity[block] = cosines.argmax(1), cosines.max(1)
    indices = np.arange(len(active))
    is_first = (nearest[nearest] == indices) & (indices < nearest) & (similarity > threshold)
    absorbed = active[nearest[is_first]]
    clusters.merge(active[is_first], absorbed)
    return np.setdiff1d(active[similarity > threshold], absorbed)


def _follow_neighbor_chains(clusters: _Clusters, active: IndexArray, threshold: float) -> None:
    """The nearest-neighbour chain algorithm: at most three searches per cluster."""
    centroids, is_open = clusters.centroids[active], np.ones(len(active), bool)
    chain: list[int] = []
    while is_open.any():
        chain = chain or [int(is_open.argmax())]
        current = chain[-1]
        cosines = np.where(is_open, centroids @ (centroids[current] * clusters.signs), _EXCLUDED)
        rows, columns = clusters.find_excluded_pairs(active).T
        cosines[[*chain[:-2], current]] = cosines[columns[rows == current]] = _EXCLUDED
        nearest = int(cosines.argmax())
        if cosines[nearest] <= threshold:
            is_open[chain.pop()] = False
        elif len(chain) > 1 and cosines[chain[-2]] >= cosines[nearest] - 1e-6:
            absorbed, kept = chain.pop(), chain.pop()
            clusters.merge(active[[kept]], active[[absorbed]])
            centroids[kept], is_open[absorbed] = clusters.centroids[active[kept]], False
        else:
            chain.append(nearest)
