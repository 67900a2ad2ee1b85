from datetime import datetime

import numpy as np
import pytest
from foreign_models import save_pooling_model

import resight
from resight import ResightError
from resight.datasets.synthetic import draw_synthetic_person

CROPS = [draw_synthetic_person(identity, 0) for identity in range(3)]


@pytest.fixture(scope="module")
def embeddings(model):
    return model.embed(CROPS)


def test_search_equals_a_search_by_image(gallery, model, embeddings):
    ids = gallery.add(
        5 * embeddings, person=["Ada", None, np.int64(7)], camera="door", time=1_700_000_000
    )
    query = draw_synthetic_person(2, 1)
    hits, expected = (
        gallery.search(model.embed(query)[0], top=2),
        resight.search(query, gallery, top=2),
    )
    assert [(h.id, h.match, h.verdict) for h in hits] == [
        (h.id, h.match, h.verdict) for h in expected
    ]
    assert [h.score for h in hits] == pytest.approx([h.score for h in expected], abs=1e-5)
    best = hits[0]
    assert (best.id, best.person, best.camera, best.time) == (ids[2], "7", "door", 1_700_000_000)
    assert [query.hits[0].id for query in gallery.search(embeddings).queries] == ids


def test_labels_filter_and_forget(gallery, embeddings):
    times = [datetime(2026, 5, day) for day in (1, 2, 3)]
    ids = gallery.add(embeddings, camera=[1, 2, 2], time=times)
    (repeated_id,) = gallery.add(embeddings[0], person="Ada")
    assert {hit.id for hit in gallery.search(embeddings[0], camera=2)} == set(ids[1:])
    assert [hit.id for hit in gallery.search(embeddings[1], before="2026-05-01T12:00")] == ids[:1]
    resight.forget(gallery, ids=ids[:2])
    assert {hit.id for hit in gallery.search(embeddings[0])} == {ids[2], repeated_id}


def test_reembedding_needs_crops(gallery, embeddings):
    gallery.add(embeddings[:2], crops=CROPS[:2])
    resight.index([], gallery, reembed=True)
    (entry_id,) = gallery.add(embeddings[2])
    with pytest.raises(ResightError, match="without `crops`"):
        resight.index([], gallery, reembed=True)
    (hit,) = gallery.search(embeddings[2], top=1)
    np.testing.assert_allclose(hit.embedding, embeddings[2], atol=1e-3)
    assert hit.id == entry_id
    with pytest.raises(ResightError, match="without `crops`"):
        resight.search(hit, gallery)


def test_invalid_input_adds_nothing(tmp_path, model, embeddings):
    with resight.Gallery(tmp_path / "gallery", create=True, model=model) as gallery:
        for values, labels, message in (
            (np.ones((2, 7)), {}, r"shape \(2, 7\)"),
            (embeddings * [[1], [np.nan], [1]], {}, r"embeddings\[1\]"),
            ("query.jpg", {}, "not an array"),
            (embeddings, {"person": ["Ada"]}, "1 values for 3"),
            (embeddings, {"camera": 1.5}, "not a label"),
            (embeddings, {"time": 1e300}, "not a Unix timestamp"),
            (embeddings, {"crops": CROPS[:2]}, "2 images for 3"),
        ):
            with pytest.raises(ResightError, match=message):
                gallery.add(values, **labels)
        assert gallery.add(embeddings[:0]) == []
        assert len(gallery) == len(gallery.search(embeddings[0])) == 0


def test_gallery_keeps_a_wrapped_model(location, tmp_path):
    file = save_pooling_model(tmp_path / "a.onnx")
    wrapped = resight.wrap(file, tmp_path / "model", color_order="rgb", normalization="symmetric")
    with resight.Gallery(location, create=True, model=wrapped) as gallery:
        ids = gallery.add(wrapped.embed(CROPS))
    assert resight.search(CROPS[1], location)[0].id == ids[1]
