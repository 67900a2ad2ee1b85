import numpy as np
import pytest

from resight import ResightError
from resight.metrics.masks import MaskScorer


def generate_edge_case_pairs():
    rng = np.random.default_rng(0)
    for low, high in [(0, 256), (30, 200), (0, 2), (0, 1), (255, 256), (77, 78), (3, 250)]:
        shape = rng.integers(1, 40, 2)
        predicted = rng.integers(low, high, shape, np.uint8)
        yield (
            predicted,
            (predicted + rng.normal(0, 60, shape)).clip(0, 255).astype(np.uint8),
        )
        for constant in 0, 128, 129:
            yield predicted, np.full(shape, constant, np.uint8)


@pytest.mark.filterwarnings("ignore:This class will be removed")
def test_scores_and_curves_match_pysodmetrics():
    oracle = pytest.importorskip("py_sod_metrics", reason="needs PySODMetrics, the oracle")
    scorer, f_measure, mae = MaskScorer(), oracle.Fmeasure(), oracle.MAE()
    for pair in generate_edge_case_pairs():
        for step in scorer.add_image, f_measure.step, mae.step:
            step(*pair)
    scores, curve, expected = (
        scorer.compute_scores(""),
        scorer.compute_curve(),
        f_measure.get_results(),
    )
    assert scores.max_f == pytest.approx(expected["fm"]["curve"].max(), abs=1e-12)
    assert scores.mae == pytest.approx(mae.get_results()["mae"], abs=1e-12)
    assert curve.precision == pytest.approx(expected["pr"]["p"][::-1], abs=1e-12)
    assert curve.recall == pytest.approx(expected["pr"]["r"][::-1], abs=1e-12)


def test_scores_match_hand_computed_case():
    scorer = MaskScorer()
    scorer.add_image(np.uint8([[255, 255, 0, 0]]), np.uint8([[255, 0, 0, 0]]))
    scores = scorer.compute_scores("by hand")
    assert (scores.mae, scores.iou, scores.images) == (0.25, 0.5, 1)
    assert scores.max_f == pytest.approx(1.3 * 0.5 / (0.3 * 0.5 + 1))


def test_empty_input_and_shape_mismatch_are_rejected():
    with pytest.raises(ResightError, match="no image"):
        MaskScorer().compute_scores("")
    with pytest.raises(ResightError, match="one shape"):
        MaskScorer().add_image(np.zeros((2, 3), np.uint8), np.zeros((3, 2), np.uint8))
