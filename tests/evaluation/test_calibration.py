import json
import shutil

import numpy as np
import pytest
from helpers import (
    CONFUSES_IDENTITIES_1_AND_2,
    TINY_REID_SETTINGS,
    require_dataset,
    save_synthetic_crop,
    save_synthetic_dataset,
)

import resight
from resight.gallery.backends.memory import InMemoryIndex
from resight.gallery.entries import EntryFilter
from resight.metrics.calibration_fit import CalibrationCrops, fit_impostor_model
from resight.model_card import read_embedder_card
from resight.model_registry import BUNDLED_EMBEDDER_DIRECTORY
from resight.ops.similarity import l2_normalize
from resight.options import SearchOptions
from resight.results import Entry
from resight.retrieval.ranker import Ranker

DIMENSIONS = 64


def sample_embeddings(identity_count, view_count, rng, shift=0.0):
    """Return (identities, views, dimensions). `shift` is a domain offset that raises all scores."""
    centers = rng.normal(size=(identity_count, 1, DIMENSIONS))
    return l2_normalize(
        centers + 0.45 * rng.normal(size=(identity_count, view_count, DIMENSIONS)) + shift
    )


def build_calibration_crops(embeddings):
    identities = np.repeat(np.arange(len(embeddings)), embeddings.shape[1]).astype(str)
    visibility, cameras = np.full(len(identities), 0.9), np.full(len(identities), "")
    return CalibrationCrops(
        embeddings.reshape(-1, DIMENSIONS), visibility, identities, cameras, identities != ""
    )


@pytest.fixture(scope="module")
def calibration():
    embeddings = sample_embeddings(150, 5, np.random.default_rng(0))
    return fit_impostor_model([build_calibration_crops(embeddings)], "simulated")


def rank_queries(calibration, gallery, queries, rate=0.05, visibility=None):
    embeddings = gallery.reshape(-1, DIMENSIONS)
    ranker = Ranker(
        InMemoryIndex([Entry("")] * len(embeddings), embeddings),
        calibration,
        SearchOptions(top=1, false_hit_rate=rate),
        EntryFilter(),
    )
    return [ranker.rank("", query, (), visibility) for query in queries]


def compute_match_rate(*arguments):
    return np.mean([ranking.hits[0].match for ranking in rank_queries(*arguments)])


@pytest.mark.parametrize(
    ("identity_count", "shift", "rate"),
    [(20, 0, 0.05), (4000, 0, 0.05), (200, 0, 0.2), (200, 0.5, 0.05)],
)
def test_false_hit_rate_holds_across_gallery_sizes_and_domain_shift(
    calibration, identity_count, shift, rate
):
    rng = np.random.default_rng(1)
    embeddings, impostors = (
        sample_embeddings(identity_count, 6, rng, shift),
        sample_embeddings(1500, 1, rng, shift)[:, 0],
    )
    # A shift that the query shares with the gallery means its own camera, which is held stricter.
    min_rate = 0 if shift else rate / 3
    assert min_rate < compute_match_rate(calibration, embeddings[:, 1:], impostors, rate) < rate * 2
    assert compute_match_rate(calibration, embeddings[:, 1:], embeddings[:200, 0], rate) > 0.95


def test_fit_on_several_datasets_holds_on_the_hardest():
    rng = np.random.default_rng(5)
    easy = sample_embeddings(150, 5, rng)
    hard = l2_normalize(sample_embeddings(1250, 5, rng) * (np.arange(DIMENSIONS) % 2))
    datasets = [build_calibration_crops(part) for part in (easy, easy, easy, hard[:150])]
    calibration = fit_impostor_model(datasets, "simulated")
    assert compute_match_rate(calibration, hard[150:250], hard[250:, 0]) < 0.08


@pytest.mark.parametrize(("identity_count", "view_count"), [(1, 1), (1, 200), (2, 50)])
def test_identity_that_dominates_gallery_is_found(calibration, identity_count, view_count):
    rng = np.random.default_rng(2)
    embeddings = sample_embeddings(identity_count, view_count + 20, rng)
    assert compute_match_rate(calibration, embeddings[:, 20:], embeddings[0, :20]) == 1
    assert (
        compute_match_rate(calibration, embeddings[:, 20:], sample_embeddings(500, 1, rng)[:, 0])
        < 0.1
    )


def test_possible_lies_between_match_and_no(calibration):
    rng = np.random.default_rng(3)
    gallery, impostors = sample_embeddings(100, 5, rng), sample_embeddings(600, 1, rng)[:, 0]
    rankings = rank_queries(calibration, gallery, impostors)
    for ranking in rankings:
        (hit,) = ranking.hits
        level = (hit.score > ranking.possible_threshold) + (hit.score > ranking.threshold)
        assert (hit.verdict, hit.match) == (("no", "possible", "match")[level], level == 2)
    assert 0.1 < np.mean([ranking.hits[0].verdict != "no" for ranking in rankings]) < 0.3


def test_threshold_follows_impostor_spread_and_visibility(calibration):
    """Greyscale images span fewer dimensions, so that impostors score higher."""
    rng = np.random.default_rng(4)
    crops = sample_embeddings(100, 5, rng), sample_embeddings(50, 1, rng)[:, 0]
    narrow_crops = [l2_normalize(part * (np.arange(DIMENSIONS) % 2)) for part in crops]

    def compute_mean_threshold(gallery, queries, visibility):
        rankings = rank_queries(calibration, gallery, queries, 0.05, visibility)
        return np.mean([ranking.threshold for ranking in rankings])

    threshold = compute_mean_threshold(*crops, 0.9)
    assert compute_mean_threshold(*narrow_crops, 0.9) > threshold + 0.02
    assert compute_mean_threshold(*crops, 0.4) < threshold - 0.05


def test_absent_identity_is_no_match_with_exit_code_0(cli, tmp_path):
    gallery = save_synthetic_dataset(tmp_path / "gallery", 3, 3)
    cli_result = cli("search", save_synthetic_crop(tmp_path / "absent.png", 4), gallery)
    assert (cli_result.exit_code, cli_result.stdout.splitlines()[-1][:8]) == (0, "No match")


@pytest.mark.parametrize(
    ("identity", "is_match"),
    [(1, True), (0, False), pytest.param(2, False, marks=CONFUSES_IDENTITIES_1_AND_2)],
)
def test_only_present_identity_matches(cli, tmp_path, identity, is_match):
    gallery = save_synthetic_dataset(tmp_path / "gallery", 3, 3)
    hits = json.loads(
        cli("search", save_synthetic_crop(tmp_path / "present.png", 1, 9), gallery, "--json").stdout
    )
    matches = [hit["match"] for hit in hits if f"person_{identity:02}" in hit["path"]]
    assert matches == [is_match] * 3


def test_calibrate_into_copy_and_in_place(cli, tiny_model, tmp_path):
    calibration_dataset = save_synthetic_dataset(tmp_path / "others", 20, 2)
    query = calibration_dataset / "person_00/0.png"
    assert resight.search(query, calibration_dataset, model=tiny_model)[0].match is None
    assert (
        "20 people"
        in cli(
            "calibrate", calibration_dataset, "--model", tiny_model, "--out", tmp_path / "copy"
        ).stdout
    )
    assert resight.search(query, calibration_dataset, model=tmp_path / "copy")[0].match is not None
    model_directory = shutil.copytree(tiny_model, tmp_path / "own")
    resight.calibrate(calibration_dataset, out=model_directory)
    assert read_embedder_card(model_directory) == read_embedder_card(tmp_path / "copy")
    assert (
        read_embedder_card(model_directory).fingerprint
        == read_embedder_card(tiny_model).fingerprint
    )
    assert cli("calibrate", calibration_dataset, "--out", BUNDLED_EMBEDDER_DIRECTORY).assert_error(
        "new directory"
    )
    assert cli(
        "calibrate", calibration_dataset, "--out", model_directory, "--model", "bundled"
    ).assert_error("another model")


def test_calibrate_rejects_too_few_identities(cli, synthetic_dataset, tiny_model, tmp_path):
    assert cli("calibrate", synthetic_dataset, "--out", tmp_path / "a").assert_error(
        "20 or more people", "has 10"
    )
    assert cli(
        "calibrate", synthetic_dataset, "--out", tmp_path / "a", "--model", tiny_model
    ).assert_error("has 2")
    assert not list(tmp_path.iterdir())


def test_calibrate_uses_test_split_where_model_saw_training_identities(cli, tmp_path):
    crops, root = save_synthetic_dataset(tmp_path / "crops", 45, 2), tmp_path / "set"
    for index, directory in enumerate(sorted(crops.iterdir())):
        shutil.copytree(directory, root / ("train" if index < 24 else "gallery") / directory.name)
    shutil.copytree(root / "gallery/person_44", root / "query/person_44")
    settings = TINY_REID_SETTINGS | {"export": True, "epochs": 1}
    resight.train(root, tmp_path / "run", settings=settings)
    assert read_embedder_card(tmp_path / "run").calibration is None
    result = cli("calibrate", root, "--out", tmp_path / "run")
    assert "21 people" in result.stdout
    assert "test split" in result.stderr
    assert resight.calibrate(root, out=tmp_path / "copy").identity_count == 24


def test_training_calibrates_on_validation_identities(tmp_path):
    settings = TINY_REID_SETTINGS | {"export": True, "validation": 0.8, "epochs": 1}
    resight.train(
        save_synthetic_dataset(tmp_path / "people", 25, 2), tmp_path / "run", settings=settings
    )
    assert read_embedder_card(tmp_path / "run").calibration.identity_count == 25


def test_group_recovers_three_identities_from_real_crops(model, tmp_path):
    for identity in ("001", "002", "003"):
        for path in sorted(
            (require_dataset("partial_reid") / "whole_body_images").glob(f"{identity}_*")
        )[:4]:
            (tmp_path / path.name).symlink_to(path)
    groups = resight.group(tmp_path, model=model)
    assert [len({entry.path[-11:-8] for entry in group.members}) for group in groups] == [1, 1, 1]
