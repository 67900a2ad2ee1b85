import numpy as np
import pytest
from simulated_embeddings import simulate_cameras

import resight
from resight.gallery.backends.memory import InMemoryIndex
from resight.gallery.entries import EntryFilter, get_camera_key
from resight.metrics.adaptation import fit_camera_projection
from resight.options import SearchOptions
from resight.results import Entry
from resight.retrieval.ranker import Ranker


def test_query_without_camera_finds_its_identity_on_another_camera():
    first, second = simulate_cameras(60, 2, bias=1.1)
    embeddings = np.concatenate([first[20:], second])
    entries = [Entry("a/1.jpg")] * 40 + [Entry("b/1.jpg")] * 60

    def compute_rank1(adapt):
        options = SearchOptions(top=1, adapt=adapt)
        ranker = Ranker(InMemoryIndex(entries, embeddings), None, options, EntryFilter())
        return np.mean([ranker.rank("", first[n]).hits[0].id == 40 + n for n in range(20)])

    assert compute_rank1(False) < 0.5
    assert compute_rank1(True) == 1


def test_filtered_search_does_not_depend_on_earlier_searches(model, tmp_path):
    first, second = simulate_cameras(60, 2, bias=1.1)

    def compute_threshold(gallery, camera):
        return gallery.search(first[0], camera=camera).queries[0].threshold

    with resight.Gallery(tmp_path, create=True, model=model) as gallery:
        gallery.add(first[20:], camera="door")
        gallery.add(second[20:], camera="yard")
        before = [compute_threshold(gallery, camera) for camera in ("door", "yard", "door")]
        gallery.add(second[:20], camera="yard")
        after = compute_threshold(gallery, "yard")
    assert before[0] == before[2] != before[1] != after
    with resight.Gallery(tmp_path) as reopened:
        assert compute_threshold(reopened, "yard") == after


def test_camera_that_saw_one_identity_is_not_removed():
    views = simulate_cameras(1, 50, bias=0)[:, 0]
    projection = fit_camera_projection(views, ["door"] * 50, None)
    np.testing.assert_allclose(projection.apply(views), views, atol=0.01)


def test_identity_that_dominates_its_camera_is_still_found():
    crops = simulate_cameras(21, 101, bias=0)
    gallery, query = np.concatenate([crops[0], crops[1:100, 0]]), crops[100, 0]
    projection = fit_camera_projection(gallery, ["door"] * len(gallery), None)
    cosines = projection.apply(gallery) @ projection.apply(query)
    assert np.median(cosines[21:]) > cosines[1:21].max() + 0.2


def test_rank_is_capped_with_hundreds_of_cameras():
    """Each camera sees five identities of its own."""
    gallery, queries = simulate_cameras(1000, 2, bias=0)
    projection = fit_camera_projection(gallery, np.arange(1000) // 5, None)
    assert len(projection.directions) == 384 // 16
    cosines = projection.apply(queries) @ projection.apply(gallery).T
    assert (cosines.argmax(1) == np.arange(1000)).all()


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (Entry("a/0002_c3s1_000451_03.jpg", camera="door"), "door"),
        (Entry("a/0002_c3s1_000451_03.jpg"), "3"),
        (Entry("a/b.mp4", start_s=0), "a/b.mp4"),
        (Entry("a/b.jpg"), "a"),
    ],
)
def test_camera_key(entry, expected):
    assert get_camera_key(entry) == expected
