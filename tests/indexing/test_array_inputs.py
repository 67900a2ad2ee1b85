import numpy as np
import pytest
from helpers import save_synthetic_crop
from PIL import Image

import resight
from resight import ResightError
from resight.datasets.synthetic import draw_synthetic_person
from resight.indexing import inputs

ARRAYS = [np.asarray(draw_synthetic_person(identity, 0)) for identity in (1, 4)]
QUERY = np.asarray(draw_synthetic_person(4, 7))


@pytest.mark.parametrize("source", [ARRAYS, np.stack(ARRAYS), [Image.fromarray(a) for a in ARRAYS]])
def test_embed_accepts_images_in_memory(model, source):
    embeddings = resight.embed(source, model=model).embeddings
    assert embeddings == pytest.approx(model.embed(ARRAYS), abs=1e-3)


def test_search_accepts_a_list_of_arrays_and_paths(model, tmp_path):
    source = [*ARRAYS, save_synthetic_crop(tmp_path / "a.png", 2)]
    result = resight.search(QUERY, source, model=model, html=tmp_path / "hits.html")
    assert (result.searched, result[0].id) == (3, 1)
    assert result[0].path.endswith("image_1.ppm")


def test_index_accepts_arrays_and_hit_is_a_query(model, tmp_path):
    with resight.Gallery(tmp_path / "gallery", create=True, model=model) as gallery:
        assert resight.index(ARRAYS, gallery).added == 2
        assert resight.index(ARRAYS[1], gallery).added == 0
        hit = resight.search(QUERY, gallery)[0]
        best = resight.search(hit, gallery)[0]
        assert (best.id, best.match) == (hit.id, True)


def test_hit_keeps_its_person_after_the_file_changes(model, tmp_path):
    path = save_synthetic_crop(tmp_path / "a.png", 4)
    resight.index(path, tmp_path / "gallery", model=model)
    hit = resight.search(QUERY, tmp_path / "gallery")[0]
    assert resight.search(hit, ARRAYS, model=model)[0].score > 0.999
    save_synthetic_crop(path, 1)
    assert resight.search(hit, ARRAYS, model=model)[0].id == 1


def test_detect_accepts_an_array(monkeypatch):
    class SizeDetector:
        def detect(self, image, long_side, min_confidence):
            return [(image.mode, image.size, long_side)]

    monkeypatch.setattr(inputs, "load_detector", lambda name: SizeDetector())
    assert resight.Scanning(detector_size=320).detect(QUERY) == [("RGB", (96, 192), 320)]


@pytest.mark.parametrize("empty_crop", [QUERY[:0], Image.new("RGB", (0, 5))])
def test_error_gives_index_of_empty_crop(model, empty_crop):
    batch = [*ARRAYS, empty_crop]
    for call in (
        lambda: resight.embed(batch, model=model),
        lambda: resight.search(batch, ARRAYS, model=model),
        lambda: model.embed(batch),
    ):
        with pytest.raises(ResightError, match=r"\[2\]: the image is empty"):
            call()
