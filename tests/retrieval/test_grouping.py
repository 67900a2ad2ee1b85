import csv
import json
from itertools import combinations

import numpy as np
import pytest
from synthetic_videos import detect_on_black_background, draw_scene, write_video

import resight
from resight import Entry
from resight.ops.similarity import l2_normalize
from resight.retrieval import clustering
from resight.retrieval.grouping import find_concurrent_pairs


def cluster_naively(similarities, threshold):
    clusters = [[row] for row in range(len(similarities))]
    while len(clusters) > 1:
        score, first, second = max(
            (similarities[np.ix_(a, b)].mean(), a, b) for a, b in combinations(clusters, 2)
        )
        if score <= threshold:
            break
        clusters.remove(second)
        first += second
    return sorted(map(sorted, clusters))


@pytest.mark.parametrize("min_pass_fraction", [0, 1], ids=["passes", "chains"])
@pytest.mark.parametrize("seed", range(5))
def test_constrained_clustering_matches_naive_algorithm(monkeypatch, min_pass_fraction, seed):
    monkeypatch.setattr(clustering, "_MIN_PASS_FRACTION", min_pass_fraction)
    rng = np.random.default_rng(seed)
    embeddings = l2_normalize(rng.normal(size=(24, 3)))
    penalties = 0.4 * np.eye(2, dtype=np.float32)[rng.integers(2, size=24)]
    pairs = rng.integers(24, size=(40, 2))
    similarities = embeddings @ embeddings.T - penalties @ penalties.T
    similarities[*pairs.T] = similarities[*pairs.T[::-1]] = -np.inf
    labels = clustering.cluster_average_linkage(embeddings, 0.3, pairs, penalties)
    actual = sorted(np.flatnonzero(labels == label).tolist() for label in set(labels))
    assert actual == cluster_naively(similarities, 0.3)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_copies_take_few_quadratic_passes(monkeypatch, noise):
    iter_blocks, sizes = clustering.iter_similarity_blocks, []
    monkeypatch.setattr(
        clustering, "iter_similarity_blocks", lambda a, b: sizes.append(len(a)) or iter_blocks(a, b)
    )
    offsets = np.random.default_rng(0).normal(size=(500, 64)) * np.linspace(0, noise, 500)[:, None]
    assert len(set(clustering.cluster_average_linkage(l2_normalize(1 + offsets), 0.5))) == 1
    assert sum(size**2 for size in sizes) < 17 * 500**2


def test_concurrent_pairs_share_a_camera_and_a_time():
    box = (0, 0, 9, 9)
    entries = [
        Entry("a.mp4", box, 0, 5, time=100, camera="door"),
        Entry("a.mp4", box, 5, 9, time=105, camera="door"),  # adjacent to the first
        Entry("b.mp4", box, 20, 22, time=107, camera="door"),
        Entry("c.mp4", box, 0, 9, time=100, camera="yard"),
        Entry("scene.jpg", box),
        Entry("scene.jpg", box),
        Entry("crop.jpg", time=101, camera="door"),
        Entry("c.mp4", box, 8.5, 12),
    ]
    assert sorted(find_concurrent_pairs(entries).tolist()) == [[1, 2], [3, 7], [4, 5]]


def test_group_across_cameras_with_reports(cli, monkeypatch, tmp_path):
    """Twins stand side by side at the door. A third person is on both cameras."""
    monkeypatch.setattr(resight.Scanning, "detect", detect_on_black_background)
    scenes = {
        "door": lambda t: draw_scene(*([(1, 20), (1, 300)] if t < 2 else [(4, 170)] * (t >= 7))),
        "<b>yard": lambda t: draw_scene(*[(4, 60 * t)] * (t < 2), *[(3, 300)] * (t == 8)),
    }
    times = [index / 2 for index in range(20)]
    videos = [write_video(tmp_path / f"{n}.mp4", draw, times) for n, draw in scenes.items()]
    command = ["group", *videos, "--csv", tmp_path / "a.csv", "--html", tmp_path / "a.html"]
    cli_result = cli(*command, "--json")
    records = json.loads(cli_result.stdout)
    assert [(record["group"][-1], record["path"]) for record in records] == [
        (number, str(videos[index])) for number, index in zip("1123", (0, 1, 0, 0), strict=True)
    ]
    assert sum(record["best_view"] for record in records) == 3
    assert "not counted: 1 detection" in cli_result.stderr
    with (tmp_path / "a.csv").open() as file:
        rows = [(row["group"], float(row["start_s"])) for row in csv.DictReader(file)]
    assert rows == [(record["group"], record["start_s"]) for record in records]
    page = (tmp_path / "a.html").read_text()
    assert (page.count("Best view"), page.count("<img")) == (3, 5)
    assert "&lt;b&gt;yard.mp4: 0:00.0 to 0:01.8" in page
    assert "3 groups" in cli(*command, "--threshold", 0.9).stdout  # replaces its own outputs
