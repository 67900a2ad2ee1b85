"""The MVI2P paper's tables, and its heat-map, similarity and sweep figures."""

import logging
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from resight.api.evaluate import evaluate
from resight.api.explain import explain
from resight.datasets.layouts import read_dataset, read_protocols, select_trials
from resight.datasets.manifest import write_manifest
from resight.datasets.samples import Dataset
from resight.datasets.splits import TRIAL_COUNT, subsample_dataset
from resight.errors import ResightError
from resight.inference.embedder import Model
from resight.io.images import read_image
from resight.reports.plots.curves import draw_curves
from resight.reports.plots.heatmaps import draw_heat_maps
from resight.reports.plots.paper_figures import draw_panels, draw_similarities
from resight.reports.score_tables import ScoreTable, format_mean_std
from resight.reproduction.plan import ReproductionPlan
from resight.reproduction.tables import REID_TABLES, SWEEP_PARAMETERS, TableRow
from resight.reproduction.trials import train_trial_embedder

log = logging.getLogger(__name__)

QUICK_SETTINGS = {
    "network.backbone": "resnet18.tv_in1k",
    "network.height": 128,
    "network.width": 64,
    "epochs": 8,
}
_QUICK_IDENTITY_COUNT, _QUICK_CROP_COUNT = 40, 12
_FIGURE_IDENTITY_COUNT = 5
_METRICS = ("rank1", "map")


class _DatasetArguments(NamedTuple):
    source: Path
    protocol: str
    layout: str | None


def reproduce_mvi2p(plan: ReproductionPlan) -> tuple[ScoreTable, list[Path]]:
    """Return the table and the paths of its figures."""
    first = read_protocols(plan.sources[0], plan.layout)
    datasets = [first[0], *map(read_dataset, plan.sources[1:])]
    # A set with trials has no training split: each trial samples one, and counts as a seed.
    by_trial = any(dataset.protocol == "trial-0" for dataset in first)
    seeds = plan.seeds or (2 if plan.quick else TRIAL_COUNT if by_trial else 3)
    protocols = [f"trial-{seed}" if by_trial else "" for seed in range(seeds)]
    splits = [
        _prepare_splits(plan, [*select_trials(first, protocol), *datasets[1:]])
        for protocol in protocols
    ]
    rows = REID_TABLES[plan.table]
    trained = [row for row in rows if row.run]

    scores: dict[tuple[str, int, str], list[float]] = defaultdict(list)  # by run, dataset, metric
    figure_models: dict[str, Model] = {}
    for seed, tested in enumerate(splits):
        source, protocol, layout = tested[0]
        for row in trained:
            log.info("%s, seed %d", row.label, seed)
            settings = {
                **plan.get_overrides(QUICK_SETTINGS),
                **row.settings,
                "seed": seed,
                "protocol": protocol,
            }
            model = train_trial_embedder(
                source, plan.get_run_directory(row, seed), row.recipe, settings, plan.device, layout
            )
            figure_models.setdefault(row.label, model)
            for source_index, split in enumerate(tested):
                measured = evaluate(
                    split.source, protocol=split.protocol, layout=split.layout, model=model
                )
                for metric in _METRICS:
                    scores[row.run, source_index, metric].append(100 * getattr(measured, metric))

    names = [dataset.name for dataset in datasets]
    # Where the paper has no figures for this set, those of the set that it ablates on are quoted.
    quoted = names[0] if any(names[0] in row.published for row in trained) else "Occluded-Duke"
    if plan.table == "ablation":
        quoted = "Occluded-Duke"
    header = [f"{name} {metric}" for name in names for metric in ("Rank-1", "mAP")]
    table = ScoreTable(
        (SWEEP_PARAMETERS.get(plan.table, "Method"), *header, f"Paper on {quoted}"),
        tuple(
            (
                row.label,
                *(
                    format_mean_std(scores[row.run, n, m], 1)
                    for n in range(len(names))
                    for m in _METRICS
                ),
                _format_published_scores(row, quoted),
            )
            for row in rows
            if row.run or quoted in row.published
        ),
        "With the loss of the authors' released code. " * (plan.table == "ablation")
        + plan.format_note(seeds, names[0], QUICK_SETTINGS),
    )
    if plan.table not in SWEEP_PARAMETERS:
        return table, _draw_figures(plan, read_dataset(*splits[0][0]), figure_models)
    records = [
        {SWEEP_PARAMETERS[plan.table]: float(row.label)}
        | {m: float(np.mean(scores[row.run, 0, m])) for m in _METRICS}
        for row in rows
    ]
    draw_curves(records, SWEEP_PARAMETERS[plan.table], plan.get_output_path(".png"))
    return table, [plan.get_output_path(".png")]


def _prepare_splits(plan: ReproductionPlan, datasets: list[Dataset]) -> list[_DatasetArguments]:
    """Return each source with its protocol. A quick run gets a subsampled manifest instead."""
    splits = []
    for source_index, (source, dataset) in enumerate(zip(plan.sources, datasets, strict=True)):
        if not source_index and not (dataset.train and dataset.query):
            raise ResightError(
                f"{dataset.name} needs both training people and queries: give a benchmark set, "
                "or the directories train, query and gallery. A test set goes in `also`"
            )
        if plan.quick:
            manifest = (
                plan.output_directory
                / "quick-runs"
                / f"{source_index}-{dataset.protocol or 'sample'}.csv"
            )
            write_manifest(
                manifest, subsample_dataset(dataset, _QUICK_IDENTITY_COUNT, _QUICK_CROP_COUNT)
            )
            splits.append(_DatasetArguments(manifest, "", None))
        else:
            layout = None if source_index else plan.layout
            splits.append(_DatasetArguments(source, dataset.protocol, layout))
    return splits


def _format_published_scores(row: TableRow, dataset: str) -> str:
    return " / ".join(f"{value or '-'}" for value in row.published.get(dataset, ()))


def _draw_figures(plan: ReproductionPlan, dataset: Dataset, models: dict[str, Model]) -> list[Path]:
    """Draw each model's heat maps of the queries, and its query-to-match similarities."""
    queries = {sample.identity: sample for sample in dataset.query}
    matches = {s.identity: s for s in dataset.gallery if queries.get(s.identity, s) != s}
    pairs = [
        (read_image(queries[identity].path), read_image(matches[identity].path))
        for identity in list(matches)[:_FIGURE_IDENTITY_COUNT]
    ]
    panels = [
        {"Query": query, "Its match": match}
        | {
            label: draw_heat_maps(query, match, explain(query, match, model=model))[0]
            for label, model in models.items()
        }
        for query, match in pairs
    ]
    files = [plan.get_output_path("-heat-maps.png"), plan.get_output_path("-similarity.png")]
    draw_panels(panels, files[0], aspect=2)
    query_images, match_images = zip(*pairs, strict=True)
    cosines = {
        label: model.embed(query_images) @ model.embed(match_images).T
        for label, model in models.items()
    }
    draw_similarities(query_images, match_images, cosines, files[1])
    return files
