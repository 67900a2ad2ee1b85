import numpy as np
import pytest
from simulated_embeddings import simulate_cameras

import resight
from resight.gallery import entries as entries_module
from resight.metrics.adaptation import fit_camera_projection


@pytest.mark.parametrize("max_exact_entries", [10, 10_000])
def test_stores_rank_by_adapted_cosine(location, model, monkeypatch, max_exact_entries):
    monkeypatch.setattr(entries_module, "MAX_EXACT_SEARCH_ENTRIES", max_exact_entries)
    first, second = simulate_cameras(400, 2)
    embeddings, cameras = np.concatenate([first[5:], second]), ["a"] * 395 + ["b"] * 400
    projection = fit_camera_projection(embeddings, cameras, model.card.calibration)
    with resight.Gallery(location, create=True, model=model) as gallery:
        ids = gallery.add(embeddings, camera=cameras)
        hits = gallery.search(first[:5], top=1)
        assert [hit.id for hit in hits] == ids[395:400]
        expected = np.sum(projection.apply(first[:5]) * projection.apply(second[:5]), axis=1)
        np.testing.assert_allclose([hit.score for hit in hits], expected, atol=2e-3)
        np.testing.assert_allclose(hits[0].embedding, second[0], atol=1e-3)
        plain = gallery.search(first[0], top=1, camera="b", adapt=False)[0]
        assert plain.score == pytest.approx(first[0] @ second[0], abs=2e-3)


def test_threshold_comes_from_filtered_entries(location, model):
    first, second = simulate_cameras(700, 2)
    with resight.Gallery(location, create=True, model=model) as gallery:
        gallery.add(np.concatenate([first[1:], second]), camera=["a"] * 699 + ["b"] * 700)
        own, other = (gallery.search(first[0], camera=c, adapt=False).queries[0] for c in "ab")
    assert not own.found
    assert own.threshold > other.threshold + 0.1
