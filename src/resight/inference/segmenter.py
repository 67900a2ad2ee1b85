"""A loaded segmenter: images in, per-pixel foreground probabilities out."""

from resight.inference.devices import resolve_device
from resight.inference.network import InferenceModel
from resight.io.files import PathLike
from resight.model_card import SegmenterCard, read_segmenter_card
from resight.model_registry import BUNDLED_SEGMENTER_DIRECTORY, resolve_model_directory

# Per batch. On a CPU, a larger batch would evict the feature maps from the cache.
_CPU_PIXELS, _GPU_PIXELS = 2**17, 2**21


class Segmenter(InferenceModel[SegmenterCard]):
    """A segmenter from `load_segmenter`. Reuse it across calls; threads may share it."""

    single_crop_hint = "THROUGHPUT"  # its layers are too small to gain from several cores

    def get_batch_size(self) -> int:
        height, width = self.input_size
        return max(1, (_CPU_PIXELS if self.device == "cpu" else _GPU_PIXELS) // (height * width))


def load_segmenter(
    model: PathLike | Segmenter | None = None, device: str | None = None
) -> Segmenter:
    """Load a segmenter.

    Args:
        model: A segmenter directory or a loaded `Segmenter`; by default the bundled one.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Returns:
        The segmenter, for `segment` and `crop`.

    Example:
        >>> resight.segment("crops/", model=resight.load_segmenter())
    """
    if isinstance(model, Segmenter):
        return model.to_device(device)
    directory = resolve_model_directory(model, BUNDLED_SEGMENTER_DIRECTORY)
    return Segmenter(
        directory, read_segmenter_card(directory), resolve_device(device)
    ).require_exported()
