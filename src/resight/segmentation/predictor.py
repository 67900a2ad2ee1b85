"""Running a segmenter over a stream of images."""

from collections.abc import Callable, Iterator, Sequence

from PIL import Image

from resight.inference.segmenter import Segmenter
from resight.io.images import (
    WORKING_IMAGE_SIZE,
    ImageLike,
    get_original_size,
    read_image,
    resize_image,
    resize_to_fit,
)
from resight.model_card import MASK_OUTPUT_NAME
from resight.ops.batching import map_parallel
from resight.segmentation.prediction import MaskPrediction
from resight.type_aliases import Uint8Array


def predict_masks[Item, Context, Result](
    items: Sequence[Item],
    read: Callable[[Item], tuple[Context, Image.Image] | None],
    postprocess: Callable[[Context, MaskPrediction], Result],
    segmenter: Segmenter,
) -> Iterator[Result]:
    """Read, infer and post-process on several threads, in order, holding no full-size image.

    `read` returns an item's image and a context for `postprocess`, or None to skip the item.
    """

    def preprocess(
        item: Item,
    ) -> tuple[tuple[Context, Image.Image, tuple[int, int]], Uint8Array] | None:
        if (pair := read(item)) is None:
            return None
        context, image = pair
        working = resize_to_fit(image, WORKING_IMAGE_SIZE, WORKING_IMAGE_SIZE)
        return (context, working, get_original_size(image)), resize_image(
            working, *segmenter.input_size
        )

    predictions = (
        (context, MaskPrediction(working, size, probabilities))
        for contexts, (batch,) in segmenter.stream_batches(items, preprocess, [MASK_OUTPUT_NAME])
        for (context, working, size), probabilities in zip(contexts, batch, strict=True)
    )
    return map_parallel(lambda pair: postprocess(*pair), predictions, segmenter.runtime.workers)


def fade_background(image: ImageLike, segmenter: Segmenter) -> Image.Image:
    """Return the image that `crop` matches on: all but the visible body is faded."""
    return next(fade_backgrounds([image], segmenter))


def fade_backgrounds(images: Sequence[ImageLike], segmenter: Segmenter) -> Iterator[Image.Image]:
    """Apply `fade_background` to each image. An unreadable one is an error."""
    return predict_masks(
        images,
        lambda source: (None, read_image(source, reduced=True)),
        lambda _, prediction: prediction.fade_background(),
        segmenter,
    )
