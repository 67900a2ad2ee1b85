import json
import shutil
import tracemalloc

import numpy as np
import pytest
from helpers import require_dataset, save_synthetic_crop, save_synthetic_dataset
from hypothesis import assume, example, given
from hypothesis import strategies as st

import resight
from resight.datasets.layouts import read_dataset
from resight.metrics.ranking import LabelledEmbeddings, compute_ranking_metrics
from resight.ops.similarity import l2_normalize


def create_unit_vectors(*degrees):
    radians = np.radians(degrees)
    return np.stack([np.cos(radians), np.sin(radians)], axis=1).astype(np.float32)


def compute_reference_metrics(similarities, positives, junk):
    """Return (first rank, average precision, inverse negative penalty) of one query by sorting."""
    is_positive = np.isin(np.arange(len(similarities)), list(positives))
    order = np.lexsort((is_positive, -similarities))  # an impostor wins a tie
    ranked = [index for index in order if index not in junk]
    ranks = [rank for rank, index in enumerate(ranked, 1) if index in positives]
    return ranks[0], np.mean([n / r for n, r in enumerate(ranks, 1)]), len(ranks) / ranks[-1]


def assert_metrics_match(scores, rows):
    first_ranks, precision, penalty = np.array(rows).T
    expected = [*(np.mean(first_ranks <= k) for k in (1, 5, 10)), precision.mean(), penalty.mean()]
    actual = [scores.rank1, scores.rank5, scores.rank10, scores.map, scores.minp]
    assert actual == pytest.approx(expected, abs=1e-6)
    assert scores.queries == len(rows)


@pytest.fixture
def arrays():
    """Ranking without junk and same-camera entries: impostor, match, distractor, match."""
    return {
        "query": create_unit_vectors(0, 0, 0),
        "query_identity": [1, 9, -1],
        "query_camera": [1, 1, 1],
        "gallery": create_unit_vectors(1, 2, 3, 4, 5, 6)
        * np.float32([[1], [1], [0.1], [9], [1], [1]]),
        "gallery_identity": [-1, 1, 2, 1, 0, 1],
        "gallery_camera": [2, 1, 1, 2, 2, 3],
    }


@pytest.mark.parametrize("label_type", [int, str, float])
def test_metrics_match_hand_computed_case(cli, tmp_path, arrays, label_type):
    for name in ("query_identity", "query_camera"):
        arrays[name] = [label_type(label) for label in arrays[name]]
    np.savez(tmp_path / "v.npz", **arrays)
    scores = json.loads(cli("evaluate", "--embeddings", tmp_path / "v.npz", "--json").stdout)
    assert "other cameras" in scores.pop("protocol")
    expected = {"rank1": 0, "rank5": 1, "rank10": 1, "map": (1 / 2 + 2 / 4) / 2, "minp": 2 / 4}
    assert scores == expected | {"queries": 1, "skipped_queries": 1}


@pytest.mark.parametrize(
    ("overrides", "expected_error"),
    [
        ({"query_identity": [7, 8, 9]}, "no query has a match"),
        ({"gallery_identity": [-1] * 6}, "no query has a match"),
        ({"query_camera": [1]}, "query_camera has shape"),
        ({"query": np.full((3, 2), np.nan)}, "NaN"),
        ({"query": np.ones((3, 5))}, "5 dimensions"),
        ({"query_identity": np.array([1, 2, None])}, "not objects"),
    ],
)
def test_invalid_embeddings_are_rejected(cli, tmp_path, arrays, overrides, expected_error):
    np.savez(tmp_path / "v.npz", **arrays | overrides)
    assert cli("evaluate", "--embeddings", tmp_path / "v.npz").assert_error(expected_error)


@given(seed=st.integers(0, 10_000), query_count=st.integers(1, 20), gallery_size=st.integers(1, 60))
@example(seed=9, query_count=9, gallery_size=51)  # two similarities differ by one float32 ulp
def test_metrics_match_sorting_reference(seed, query_count, gallery_size):
    rng = np.random.default_rng(seed)
    query, gallery = (
        LabelledEmbeddings(
            l2_normalize(rng.normal(size=(n, 8))),
            rng.integers(6, size=n),
            rng.integers(3, size=n),
        )
        for n in (query_count, gallery_size)
    )
    rows = []
    # One matrix product, as in the metric: a product per query rounds near-ties differently.
    for similarities, identity, camera in zip(
        query.embeddings @ gallery.embeddings.T, query.identities, query.cameras, strict=True
    ):
        same_identity = set(np.flatnonzero(gallery.identities == identity))
        junk = {index for index in same_identity if gallery.cameras[index] == camera}
        if same_identity - junk:
            rows.append(compute_reference_metrics(similarities, same_identity - junk, junk))
    assume(rows)
    assert_metrics_match(compute_ranking_metrics(query, gallery, ""), rows)


def test_constant_embeddings_score_zero():
    samples = LabelledEmbeddings(create_unit_vectors(*[0] * 20), np.arange(20) // 2, np.arange(20))
    assert compute_ranking_metrics(samples, samples, "").rank10 == 0


def test_memory_does_not_scale_with_similarity_matrix():
    embeddings = l2_normalize(np.random.default_rng(0).normal(size=(10_000, 4)))
    samples = LabelledEmbeddings(embeddings, np.arange(10_000) // 2, np.arange(10_000))
    tracemalloc.start()
    compute_ranking_metrics(samples, samples, "")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 50e6  # all similarities would be 400 MB


def test_metrics_match_market_good_and_junk_lists():
    from scipy.io import loadmat

    root = require_dataset("market1501")
    dataset = read_dataset(root)
    files = sorted(str(path) for path in (root / "bounding_box_test").glob("*.jpg"))
    rows_by_path = {sample.path: row for row, sample in enumerate(dataset.gallery)}
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(1502, 16))

    def sample_embeddings(samples):
        identities = [int(sample.identity) for sample in samples]
        embeddings = l2_normalize(
            centers[identities] + 0.6 * rng.normal(size=(len(identities), 16))
        )
        return LabelledEmbeddings(embeddings, identities, [sample.camera for sample in samples])

    def read_index_list(sample, list_name):
        stem = sample.path.rpartition("/")[2].split(".")[0]
        file_numbers = loadmat(root / f"gt_query/{stem}_{list_name}.mat")[
            f"{list_name}_index"
        ].ravel()
        return {
            rows_by_path[files[n - 1]]
            for n in file_numbers.astype(int)
            if n and files[n - 1] in rows_by_path
        }

    samples = dataset.query[::12]
    query, gallery = sample_embeddings(samples), sample_embeddings(dataset.gallery)
    rows = [
        compute_reference_metrics(
            similarities, read_index_list(sample, "good"), read_index_list(sample, "junk")
        )
        for similarities, sample in zip(
            query.embeddings @ gallery.embeddings.T, samples, strict=True
        )
    ]
    assert_metrics_match(compute_ranking_metrics(query, gallery, ""), rows)


@pytest.mark.parametrize("name", ["{identity}/{view}.png", "{identity:04}_c1s1_{view}.png"])
def test_self_matches_are_excluded_without_cameras(model, tmp_path, name):
    # Each label has four different identities, so only self-matches could give rank1 == 1.
    for identity in range(5):
        for view in range(4):
            save_synthetic_crop(
                tmp_path / name.format(identity=identity, view=view), identity + 5 * view
            )
    for scores in (
        resight.evaluate(tmp_path, model=model),
        resight.evaluate(query=tmp_path, gallery=tmp_path, model=model),
    ):
        assert (scores.queries, scores.skipped_queries) == (20, 0)
        assert "no cameras" in scores.protocol
        assert scores.rank1 < 1


def test_query_copied_from_gallery_is_excluded_as_self_match(cli, tmp_path):
    gallery = save_synthetic_dataset(tmp_path / "gallery", 3, 1)
    query = shutil.copytree(gallery, tmp_path / "query")
    assert cli("evaluate", "--query", query, "--gallery", gallery).assert_error(
        "no query has a match"
    )


def test_small_gallery_reports_ranks_and_singleton_identity(cli, tmp_path):
    save_synthetic_dataset(tmp_path, 2, 3)
    save_synthetic_crop(tmp_path / "singleton/0.png", 7)
    cli_result = cli("evaluate", tmp_path, "--json")
    scores = json.loads(cli_result.stdout)
    assert (scores["queries"], scores["skipped_queries"], scores["rank10"]) == (6, 1, 1)
    assert "singleton" in cli_result.stderr


def test_evaluate_excludes_training_identities(tiny_model, synthetic_dataset):
    scores = resight.evaluate(synthetic_dataset, model=tiny_model)
    assert scores.queries == 2 * 4
    assert "held out" in scores.protocol


def test_evaluate_requires_exactly_one_input_kind(cli, synthetic_dataset):
    assert cli("evaluate").assert_error("one of these")
    assert cli("evaluate", "--query", synthetic_dataset).assert_error("one of these")
    assert cli("evaluate", synthetic_dataset, "--embeddings", "v.npz").assert_error("one of these")
    assert cli("evaluate", "--embeddings", synthetic_dataset / "person_00/0.png").assert_error(
        "not an .npz"
    )


def test_occluded_reid_averages_ten_trials(tmp_path, model):
    for identity in range(8):
        # Half of the queries are mislabelled, so that the trials differ.
        save_synthetic_crop(
            tmp_path / f"occluded_body_images/{identity:03}/1.tif", identity + identity % 2, 1
        )
        save_synthetic_crop(tmp_path / f"whole_body_images/{identity:03}/1.tif", identity, 0)
    trial_maps = [
        resight.evaluate(tmp_path, protocol=f"trial-{n}", model=model).map for n in range(10)
    ]
    mean = resight.evaluate(tmp_path, protocol="trials", model=model)
    assert len(set(trial_maps)) > 1
    assert (mean.map, mean.queries) == (pytest.approx(np.mean(trial_maps)), 40)
    assert "mean of 10 trials" in mean.protocol


def test_adaptation_removes_camera_bias_and_is_named(tmp_path):
    rng = np.random.default_rng(0)
    identities, cameras = np.tile(np.arange(60), 2), np.repeat([0, 1], 60)
    embeddings = rng.normal(size=(60, 64))[identities] + 0.9 * rng.normal(size=(2, 64))[cameras]
    embeddings += 0.7 * rng.normal(size=embeddings.shape)
    arrays = {"": embeddings, "_identity": identities + 1, "_camera": cameras}
    np.savez(
        tmp_path / "a.npz",
        **{split + key: value for split in ("query", "gallery") for key, value in arrays.items()},
    )
    plain, adapted = (
        resight.evaluate(embeddings=tmp_path / "a.npz", adapt=a) for a in (False, True)
    )
    assert adapted.protocol == plain.protocol + "; camera adaptation"
    assert adapted.map > plain.map + 0.3
