"""The effect of cropping or masking the queries on ranking metrics. The gallery is unchanged.

python benchmarks/cropped_queries.py PARTIAL_DIR MARKET_DIR SALIENCY_SEGMENTER [SEGMENTER]
"""

import sys
from collections.abc import Callable, Iterable

import numpy as np
from PIL import Image
from timing import print_table

import resight
from resight.datasets.layouts import read_dataset
from resight.datasets.samples import Samples
from resight.io.images import ImageLike, read_image
from resight.metrics.ranking import LabelledEmbeddings, compute_ranking_metrics
from resight.segmentation.predictor import fade_backgrounds

type Preprocessor = Callable[[list[str]], Iterable[ImageLike]]


def crop_images(paths: list[str], segmenter: resight.Segmenter, crf: bool) -> Iterable[Image.Image]:
    return (crop.image for crop in resight.crop(paths, crf=crf, model=segmenter))


def mask_images(paths: list[str], segmenter: resight.Segmenter) -> Iterable[Image.Image]:
    """Yield each image with its background replaced by grey."""
    for segment in resight.segment(paths, crf=False, model=segmenter):
        image = read_image(segment.path)
        grey = Image.new("RGB", image.size, "grey")
        yield (
            image if segment.empty else Image.composite(image, grey, Image.fromarray(segment.mask))
        )


def embed_samples(
    model: resight.Model, samples: Samples, preprocess: Preprocessor, camera: str
) -> LabelledEmbeddings:
    embeddings = model.embed(preprocess([sample.path for sample in samples]))
    cameras = [sample.camera or camera for sample in samples]
    return LabelledEmbeddings(
        embeddings, np.array([sample.identity for sample in samples]), np.array(cameras)
    )


def format_scores(
    queries: LabelledEmbeddings, gallery: LabelledEmbeddings, rows: np.ndarray | slice = np.s_[:]
) -> str:
    selected = LabelledEmbeddings(
        queries.embeddings[rows], queries.identities[rows], queries.cameras[rows]
    )
    scores = compute_ranking_metrics(selected, gallery, "")
    return f"{100 * scores.rank1:.1f} / {100 * scores.map:.1f}"


def format_scores_by_half(queries: LabelledEmbeddings, gallery: LabelledEmbeddings) -> list[str]:
    is_first_half = queries.identities <= "030"
    return [
        format_scores(queries, gallery, rows) for rows in (is_first_half, ~is_first_half, np.s_[:])
    ]


def main(
    partial_directory: str,
    market_directory: str,
    saliency_directory: str,
    person_directory: str | None = None,
) -> None:
    model, person_segmenter = resight.load_model(), resight.load_segmenter(person_directory)
    saliency_segmenter = resight.load_segmenter(saliency_directory)
    preprocessors: dict[str, Preprocessor] = {
        "Unchanged": list,
        "Cropped by general saliency, as in the paper": lambda paths: crop_images(
            paths, saliency_segmenter, True
        ),
        "Cropped by the person segmenter": lambda paths: crop_images(
            paths, person_segmenter, False
        ),
        "Masked by the person segmenter": lambda paths: mask_images(paths, person_segmenter),
        "Faded by the person segmenter: `--crop`": lambda paths: fade_backgrounds(
            paths, person_segmenter
        ),
    }
    partial, market = read_dataset(partial_directory), read_dataset(market_directory)
    partial_gallery, market_gallery = (
        embed_samples(model, dataset.gallery, list, "gallery") for dataset in (partial, market)
    )
    rows = [
        (
            name,
            *format_scores_by_half(
                embed_samples(model, partial.query, preprocess, "query"), partial_gallery
            ),
            format_scores(embed_samples(model, market.query, preprocess, "query"), market_gallery),
        )
        for name, preprocess in preprocessors.items()
    ]
    partial_queries = embed_samples(
        model, read_dataset(partial_directory, "partial").query, list, "query"
    )
    rows.append(
        (
            "The dataset's partial crops",
            *format_scores_by_half(partial_queries, partial_gallery),
            "",
        )
    )
    print_table(("Queries", "Identities 001-030", "031-060", "All 60", "Market-1501"), *rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
