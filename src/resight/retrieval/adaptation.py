"""The camera projection of a search index."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from resight.gallery.entries import EntrySample
from resight.metrics.adaptation import CameraProjection, fit_camera_projection
from resight.metrics.calibration import ImpostorSample, weight_by_identity
from resight.model_card import Calibration


class AdaptedSample(NamedTuple):
    camera_projection: CameraProjection
    projection: CameraProjection  # `camera_projection`, or the identity without adaptation
    impostors: ImpostorSample  # projected


# A store keeps its sample until the gallery changes, so one fit serves many searches.
_cache: WeakKeyDictionary[EntrySample, dict[tuple[Calibration | None, bool], AdaptedSample]]
_cache = WeakKeyDictionary()


def adapt_sample(
    sample: EntrySample, calibration: Calibration | None, adapt: bool
) -> AdaptedSample:
    """Fit the camera projection to `sample`, and with `adapt` apply it."""
    fits = _cache.setdefault(sample, {})
    if (calibration, adapt) not in fits:
        fitted = fit_camera_projection(sample.embeddings, sample.cameras, calibration)
        projection = fitted if adapt else CameraProjection.build_identity()
        impostors = weight_by_identity(projection.apply(sample.embeddings), calibration)
        fits[calibration, adapt] = AdaptedSample(fitted, projection, impostors)
    return fits[calibration, adapt]
