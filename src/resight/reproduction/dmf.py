"""The DMF paper's score table, its seconds per image, and its panel of image, mask and crop."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from PIL import Image

from resight.api.segment import segment
from resight.datasets.masks import ImageMaskPair, read_mask_dataset
from resight.errors import ResightError
from resight.evaluation.masks import score_masks
from resight.inference.segmenter import Segmenter
from resight.io.images import read_image
from resight.reports.plots.paper_figures import draw_panels
from resight.reports.score_tables import ScoreTable, format_mean_std
from resight.reproduction.plan import ReproductionPlan
from resight.reproduction.tables import MASK_TABLES
from resight.reproduction.trials import train_trial_segmenter

log = logging.getLogger(__name__)

QUICK_SETTINGS = {
    "network.height": 96,
    "network.width": 96,
    "batch.images": 8,
    "pictures": 240,
    "epochs": 2,
}
_QUICK_TEST_IMAGE_COUNT = 100
_TIMED_IMAGE_COUNT = 10
_PANEL_IMAGE_COUNT = 5


def reproduce_dmf(plan: ReproductionPlan) -> tuple[ScoreTable, list[Path]]:
    """Return the table and the paths of its figures."""
    names = [read_mask_dataset(source).name for source in plan.sources]
    seeds = plan.seeds or (1 if plan.quick else 3)
    rows = MASK_TABLES[plan.table]
    crf_modes = (False, True) if plan.table == "dmf" else (False,)

    measured: dict[tuple[str, bool], list[list[float]]] = defaultdict(list)  # a row per seed
    for seed in range(seeds):
        for row in (row for row in rows if row.run):
            log.info("%s, seed %d", row.label, seed)
            settings = {**plan.get_overrides(QUICK_SETTINGS), **row.settings, "seed": seed}
            test_splits = _select_test_pairs(plan, row.recipe, settings)
            segmenter = train_trial_segmenter(
                plan.sources[0],
                plan.get_run_directory(row, seed),
                row.recipe,
                settings,
                plan.device,
            )
            scores_by_dataset = [
                score_masks("", pairs, segmenter, crf_modes) for pairs in test_splits
            ]
            for crf, scores in zip(crf_modes, zip(*scores_by_dataset, strict=True), strict=True):
                line = [value for scored in scores for value in (scored.max_f, scored.mae)]
                measured[row.run, crf].append(
                    [*line, _measure_latency(test_splits[-1], segmenter, crf)]
                )

    lines = [
        (
            f"{row.label} (quoted)",
            *(f"{v}" for n in names for v in row.published.get(n, ("", ""))),
            "",
        )
        for row in rows
        if row.published.keys() & names
    ] + [
        (
            row.label + " + CRF" * crf,
            *(format_mean_std(v, 3) for v in zip(*measured[row.run, crf], strict=True)),
        )
        for row in rows
        for crf in crf_modes
        if row.run
    ]
    header = [f"{name} {measure}" for name in names for measure in ("max F", "MAE")]
    table = ScoreTable(
        ("Method", *header, f"Seconds per image on {plan.device}"),
        tuple(lines),
        plan.format_note(seeds, names[0], QUICK_SETTINGS),
    )
    _draw_panel(test_splits[-1][:_PANEL_IMAGE_COUNT], segmenter, plan.get_output_path(".png"))
    return table, [plan.get_output_path(".png")]


def _select_test_pairs(
    plan: ReproductionPlan, recipe: str, settings: Mapping[str, object]
) -> list[Sequence[ImageMaskPair]]:
    """Return each source's test pairs, excluding any that the run trains on."""
    from resight.training.data.segmentation import split_pairs
    from resight.training.recipe import SegmentationRecipe, build_recipe, read_recipe_settings

    resolved = build_recipe(read_recipe_settings(recipe, settings))
    assert isinstance(resolved, SegmentationRecipe)
    datasets = [read_mask_dataset(source) for source in plan.sources]
    training_pairs = set(split_pairs(datasets[0], resolved)[0])
    test_splits = [
        [pair for pair in dataset.test if pair not in training_pairs] for dataset in datasets
    ]
    if not all(test_splits):
        raise ResightError("training takes every image, so none is left to score: set validation")
    stride = [
        -(-len(pairs) // _QUICK_TEST_IMAGE_COUNT) if plan.quick else 1 for pairs in test_splits
    ]
    return [pairs[::step] for pairs, step in zip(test_splits, stride, strict=True)]


def _measure_latency(pairs: Sequence[ImageMaskPair], segmenter: Segmenter, crf: bool) -> float:
    """Return the mean seconds from file to mask, one image at a time."""
    timed = pairs[:_TIMED_IMAGE_COUNT]
    started = time.perf_counter()
    for pair in timed:
        segment(pair.path, crf=crf, model=segmenter)
    return (time.perf_counter() - started) / len(timed)


def _draw_panel(pairs: Sequence[ImageMaskPair], segmenter: Segmenter, path: Path) -> None:
    images = [read_image(pair.path) for pair in pairs]
    panels = [
        {
            "Image": image,
            "Mask": Image.fromarray(result.mask),
            "Crop": image.crop(result.box_xyxy),
        }
        for image, result in zip(images, segment(images, model=segmenter), strict=True)
    ]
    draw_panels(panels, path, aspect=1)
