"""k-reciprocal re-ranking (Zhong et al. 2017), in sparse matrices.

Two samples are similar if they share reciprocal nearest neighbours. The result equals the dense
algorithm's, but memory is linear in the number of samples, not quadratic.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from resight.ops.similarity import iter_similarity_blocks, select_top_k
from resight.type_aliases import Float32Array

NEIGHBOUR_COUNT = 20  # k1
QUERY_EXPANSION_COUNT = 6  # k2
ORIGINAL_DISTANCE_WEIGHT = 0.3  # lambda


def iter_reranked_blocks(
    queries: Float32Array, gallery: Float32Array
) -> Iterator[tuple[int, Float32Array]]:
    """Like `iter_similarity_blocks`, with re-ranked scores in 0..1 in place of cosines."""
    embeddings = np.concatenate([queries, gallery])
    neighbours, min_cosines = _find_neighbours(embeddings)
    max_distance = np.maximum(1 - min_cosines, 1e-6)
    encodings = _compute_encodings(
        embeddings, neighbours, max_distance
    )  # (crops, crops), each row summing to 1
    inverted_index = encodings[len(queries) :].T.tocsr()
    for offset, cosines in iter_similarity_blocks(queries, gallery):
        rows = slice(offset, offset + len(cosines))
        scores = ORIGINAL_DISTANCE_WEIGHT * (
            1 - _compute_distance(cosines, max_distance[rows, None])
        )
        intersection = _compute_intersection(encodings[rows], inverted_index).tocoo()
        scores[intersection.row, intersection.col] += (
            (1 - ORIGINAL_DISTANCE_WEIGHT) * intersection.data / (2 - intersection.data)
        )
        yield offset, scores


def _compute_distance(cosines: Float32Array, max_distance: Float32Array) -> Float32Array:
    """Normalise by the distance to the farthest sample, and square, as Torchreid does."""
    return np.square((1 - cosines) / max_distance)


def _find_neighbours(embeddings: Float32Array) -> tuple[NDArray[np.intp], Float32Array]:
    """Return each sample's nearest neighbours, itself first, and its lowest cosine."""
    neighbours, min_cosines = [], []
    for offset, cosines in iter_similarity_blocks(embeddings, embeddings):
        min_cosines.append(cosines.min(1))
        np.fill_diagonal(cosines[:, offset:], 2)  # ranks it above its duplicates
        neighbours.append(select_top_k(cosines, NEIGHBOUR_COUNT + 1))
    return np.concatenate(neighbours), np.concatenate(min_cosines)


def _build_adjacency_matrix(neighbours: NDArray[np.intp]) -> csr_array:
    count, degree = neighbours.shape
    starts = np.arange(count + 1) * degree
    return csr_array(
        (np.ones(neighbours.size, np.float32), neighbours.flatten(), starts), (count, count)
    )


def _compute_encodings(
    embeddings: Float32Array, neighbours: NDArray[np.intp], max_distance: Float32Array
) -> csr_array:
    """Return the k-reciprocal encodings, after set expansion and local query expansion."""
    reciprocal, half_reciprocal = (
        _build_adjacency_matrix(neighbours),
        _build_adjacency_matrix(neighbours[:, : round(NEIGHBOUR_COUNT / 2) + 1]),
    )
    reciprocal, half_reciprocal = reciprocal * reciprocal.T, half_reciprocal * half_reciprocal.T
    # A neighbour's own set is added if two thirds of it are neighbours already.
    expansion = ((reciprocal @ half_reciprocal) * reciprocal).tocsr()
    expansion.data = (3 * expansion.data > 2 * half_reciprocal.sum(1)[expansion.indices]).astype(
        np.float32
    )
    weights = (reciprocal + expansion @ half_reciprocal).tocsr()
    for row, embedding in enumerate(embeddings):
        span = slice(weights.indptr[row], weights.indptr[row + 1])
        weights.data[span] = embeddings[weights.indices[span]] @ embedding
    sizes = np.diff(weights.indptr)
    weights.data = np.exp(-_compute_distance(weights.data, max_distance.repeat(sizes)))
    weights.data /= weights.sum(1).repeat(sizes)
    closest = neighbours[:, :QUERY_EXPANSION_COUNT]
    return (_build_adjacency_matrix(closest) @ weights / closest.shape[1]).tocsr()


def _compute_intersection(encodings: csr_array, inverted_index: csr_array) -> csr_array:
    """Return (queries, gallery): the sum of the element-wise minimum of two encodings."""
    minima = inverted_index[encodings.indices]  # a row per stored weight of `profiles`
    minima.data = np.minimum(minima.data, encodings.data.repeat(np.diff(minima.indptr)))
    summing = csr_array((np.ones_like(encodings.data), np.arange(encodings.nnz), encodings.indptr))
    return (summing @ minima).tocsr()
