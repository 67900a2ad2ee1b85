"""Top-k selection, re-ranking and clustering, against dense reference implementations."""

import json

import numpy as np
import pytest
from helpers import save_synthetic_dataset
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage

from resight.metrics.reranking import iter_reranked_blocks
from resight.ops.similarity import l2_normalize, select_top_k
from resight.retrieval.clustering import cluster_average_linkage


def sample_clustered_embeddings(count, identity_count, seed=0, noise_std=0.8):
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(identity_count, 24))
    return l2_normalize(
        centers[rng.integers(identity_count, size=count)] + noise_std * rng.normal(size=(count, 24))
    )


@given(seed=st.integers(0, 999), column_count=st.integers(1, 3000), count=st.integers(1, 30))
def test_top_k_matches_stable_sort(seed, column_count, count):
    scores = np.random.default_rng(seed).integers(200, size=(3, column_count)).astype(np.float32)
    assert (select_top_k(scores, count) == np.argsort(-scores, kind="stable")[:, :count]).all()


def rerank_dense(embeddings, query_count):
    """Re-rank as in the paper, with sets and dense matrices: k1 = 20, k2 = 6, lambda = 0.3."""
    distances = (1 - embeddings.astype(float) @ embeddings.T) ** 2
    distances /= distances.max(1, keepdims=True)
    order = distances.argsort(1)

    def find_reciprocal_neighbors(index, k):
        return {other for other in order[index, : k + 1] if index in order[other, : k + 1]}

    encodings = np.zeros_like(distances)
    for index in range(len(embeddings)):
        members = core = find_reciprocal_neighbors(index, 20)
        for candidates in (find_reciprocal_neighbors(other, 10) for other in core):
            if len(candidates & core) > 2 / 3 * len(candidates):
                members = members | candidates
        weights = np.exp(-distances[index, list(members)])
        encodings[index, list(members)] = weights / weights.sum()
    encodings = encodings[order[:, :6]].mean(1)
    pairs = encodings[:query_count, None], encodings[None, query_count:]
    jaccard = 1 - np.minimum(*pairs).sum(2) / np.maximum(*pairs).sum(2)
    return 1 - (0.7 * jaccard + 0.3 * distances[:query_count, query_count:])


@pytest.mark.parametrize(
    ("count", "query_count", "identity_count"), [(300, 40, 20), (90, 9, 90), (7, 2, 3), (2, 1, 2)]
)
def test_sparse_reranking_matches_dense_reference(count, query_count, identity_count):
    embeddings = sample_clustered_embeddings(count, identity_count)
    ((_, scores),) = iter_reranked_blocks(embeddings[:query_count], embeddings[query_count:])
    np.testing.assert_allclose(scores, rerank_dense(embeddings, query_count), atol=1e-5)


def test_reranking_is_finite_for_identical_embeddings():
    embeddings = np.tile(sample_clustered_embeddings(1, 1), (40, 1))
    assert np.isfinite(next(iter_reranked_blocks(embeddings[:2], embeddings[2:]))[1]).all()


def test_reranking_improves_map_on_clustered_embeddings(cli, tmp_path):
    rng = np.random.default_rng(0)
    identities = np.arange(600) % 30
    embeddings = rng.normal(size=(30, 24))[identities] + rng.normal(size=(600, 24))
    splits = {"query": slice(60), "gallery": slice(60, None)}
    arrays = {name: embeddings[rows] for name, rows in splits.items()}
    np.savez(
        tmp_path / "v.npz",
        **arrays,
        **{f"{name}_identity": identities[rows] for name, rows in splits.items()},
    )
    plain, reranked = (
        json.loads(cli("evaluate", "--embeddings", tmp_path / "v.npz", "--json", *flag).stdout)
        for flag in ([], ["--rerank"])
    )
    assert reranked["map"] > plain["map"] + 0.05
    assert "re-ranked" in reranked["protocol"]


def test_reranked_search_reports_plain_score(cli, tmp_path):
    command = ["search", tmp_path / "person_01", save_synthetic_dataset(tmp_path, 4, 1), "--json"]
    plain = {hit["path"]: hit["score"] for hit in json.loads(cli(*command).stdout)}
    hits = json.loads(cli(*command, "--rerank").stdout)
    assert {hit["path"]: hit["plain_score"] for hit in hits} == pytest.approx(plain)
    assert hits == sorted(hits, key=lambda hit: -hit["score"])


@given(
    seed=st.integers(0, 999), count=st.integers(2, 120), threshold=st.sampled_from([0.1, 0.4, 0.7])
)
def test_clustering_matches_scipy_average_linkage(seed, count, threshold):
    embeddings = sample_clustered_embeddings(count, 8, seed)
    actual = cluster_average_linkage(embeddings, threshold)
    expected = fcluster(linkage(embeddings, "average", "cosine"), 1 - threshold, "distance")
    assert ((actual[:, None] == actual) == (expected[:, None] == expected)).all()
