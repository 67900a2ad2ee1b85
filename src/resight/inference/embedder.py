"""A loaded model: images in, embeddings out."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from resight.errors import ResightError
from resight.inference.devices import resolve_device
from resight.inference.network import InferenceModel
from resight.inference.runtimes.openvino import needs_linear_rewrite
from resight.io.files import PathLike
from resight.io.frames import (
    ColorOrder,
    build_crop_reader,
    convert_to_rgb_order,
    validate_boxes,
    validate_color_order,
)
from resight.io.images import ImageLike, name_item_in_errors, read_crop, to_image_iterable
from resight.model_card import EmbedderCard, WrappedCard, read_embedder_card
from resight.model_registry import resolve_model_directory
from resight.type_aliases import Float32Array, Uint8Array

_MAX_BATCHED_PIXELS = 5000


class Model(InferenceModel[EmbedderCard]):
    """An embedder from `load_model`. Reuse it across calls; threads may share it."""

    def get_batch_size(self) -> int:
        if self.device != "cpu":
            return 128
        if not (self.card.precision and needs_linear_rewrite()):
            return 8
        # Without VNNI only a small input gains from a batch, and single crops need no padding.
        return 4 if math.prod(self.input_size) <= _MAX_BATCHED_PIXELS else 1

    def embed(
        self,
        images: ImageLike | Iterable[ImageLike],
        *,
        boxes_xyxy: ArrayLike | None = None,
        color_order: ColorOrder = "rgb",
    ) -> Float32Array:
        """Compute the embeddings of person crops, or of boxes in one frame.

        Args:
            images: A path, a PIL image or a (height, width, 3) uint8 array, or an iterable of
                them. With `boxes_xyxy`, one frame. An unreadable image is an error.
            boxes_xyxy: (n, 4) left, top, right and bottom in pixels. They are rounded, and clipped
                to the frame; a box with no area in the frame is an error.
            color_order: The channel order of arrays: `rgb`, or `bgr` as OpenCV returns them.

        Returns:
            (n, dimensions) float32 embeddings of unit length, one per crop or box.

        Example:
            >>> first, second = resight.load_model().embed(["a.jpg", "b.jpg"])
            >>> first @ second
            >>> model.embed(frame, boxes_xyxy=[(40, 20, 120, 220)], color_order="bgr")
        """
        if boxes_xyxy is None:
            return self.compute_outputs(to_image_iterable(images), ["embedding"], color_order)[0]
        frame = cast("ImageLike", images)  # `read_image` refuses anything else
        return self.compute_box_outputs(frame, boxes_xyxy, ["embedding"], color_order)[0]

    def compute_outputs(
        self, images: Iterable[ImageLike], outputs: Sequence[str], color_order: ColorOrder = "rgb"
    ) -> list[Float32Array]:
        """Return the graph's `outputs` for all `images`."""
        validate_color_order(color_order)

        def read_item(item: tuple[int, ImageLike]) -> Uint8Array:
            with name_item_in_errors("images", item[0]):
                return read_crop(convert_to_rgb_order(item[1], color_order), *self.input_size)

        return self.collect_outputs(enumerate(images), read_item, outputs)

    def compute_box_outputs(
        self,
        frame: ImageLike,
        boxes_xyxy: ArrayLike,
        outputs: Sequence[str],
        color_order: ColorOrder = "rgb",
    ) -> list[Float32Array]:
        """Return the graph's `outputs` for each of `boxes_xyxy` in `frame`."""
        validate_color_order(color_order)
        read_box, frame_size = build_crop_reader(frame, color_order, self.input_size)
        return self.collect_outputs(validate_boxes(boxes_xyxy, frame_size), read_box, outputs)

    def collect_outputs[Item](
        self, items: Iterable[Item], read: Callable[[Item], Uint8Array], outputs: Sequence[str]
    ) -> list[Float32Array]:
        """As `compute_outputs`, with `read` converting each item to a crop."""
        stream = self.stream_batches(items, lambda item: (None, read(item)), outputs)
        # Joined in groups, because an array per crop would take more memory than its values.
        groups = batched((results for _, results in stream), 256, strict=False)
        batches = [_concatenate_outputs(group) for group in groups]
        if not batches:
            empty_batch = np.empty((0, *self.input_size, 3), np.uint8)
            return self.runtime.run(empty_batch, outputs)
        return _concatenate_outputs(batches)


def _concatenate_outputs(batches: Iterable[list[Float32Array]]) -> list[Float32Array]:
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]


def load_model(model: PathLike | Model | None = None, device: str | None = None) -> Model:
    """Load an embedder.

    Args:
        model: A model directory, a bundled name or a loaded `Model`; by default the bundled one.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Returns:
        The model, ready for `embed` and for any function's `model` argument.

    Example:
        >>> model = resight.load_model(device="cpu")
    """
    if isinstance(model, Model):
        return model.to_device(_restrict_device(model.card, device) if device else None)
    directory = resolve_model_directory(model)
    card = read_embedder_card(directory)
    return Model(directory, card, resolve_device(_restrict_device(card, device))).require_exported()


def _restrict_device(card: EmbedderCard, device: str | None) -> str | None:
    if not isinstance(card, WrappedCard):
        return device
    if device not in (None, "auto", "cpu"):
        raise ResightError(f"a wrapped model runs on the CPU only, not with device={device}")
    return "cpu"
