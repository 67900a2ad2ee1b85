import pytest

import resight
from resight.model_registry import BUNDLED_SEGMENTER_DIRECTORY


def test_bundled_segmenter_loads_by_name():
    segmenter = resight.load_segmenter("bundled-segmenter", device="cpu")
    assert segmenter.directory == BUNDLED_SEGMENTER_DIRECTORY
    assert segmenter.card == resight.load_segmenter(device="cpu").card


@pytest.mark.parametrize("name", ["bundled-fast", "bundled-accurate"])
def test_other_speeds_search_with_their_own_threshold(name, model, synthetic_dataset):
    other = resight.load_model(name, "cpu")
    assert other.card.sha256["weights.safetensors"] == model.card.sha256["weights.safetensors"]
    assert other.card.fingerprint != model.card.fingerprint
    assert other.card.calibration not in (None, model.card.calibration)
    assert (other.input_size < model.input_size) == (name == "bundled-fast")

    hit = resight.search(synthetic_dataset / "person_00/0.png", synthetic_dataset, model=name)[0]
    assert "person_00" in hit.path
    assert hit.verdict == "match"
