"""The `resight evaluate` command."""

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

import resight
from resight.cli import options
from resight.cli.output import format_mask_scores, print_json, print_line
from resight.errors import ResightError

if TYPE_CHECKING:
    from resight.results import Evaluation


def evaluate(
    dataset: Annotated[
        str | None,
        Argument(help="A benchmark set, a directory per person, a manifest or a set of masks."),
    ] = None,
    query: Annotated[str | None, Option(metavar="DIR", help="Labelled query crops.")] = None,
    gallery: Annotated[str | None, Option(metavar="DIR", help="Labelled gallery crops.")] = None,
    embeddings: Annotated[
        str | None, Option(metavar="FILE.npz", help="Score these embeddings, with no model.")
    ] = None,
    protocol: Annotated[
        str | None, Option(metavar="NAME", help="Which split, for a set that has several.")
    ] = None,
    layout: options.LayoutOption = None,
    rerank: options.RerankOption = False,
    adapt: Annotated[
        bool, Option("--adapt", help="Remove the gallery's camera bias, as search does.")
    ] = False,
    crop: options.CropOption = False,
    segmenter: options.SegmenterOption = None,
    crf: Annotated[
        bool | None, Option("--crf/--no-crf", help="Score masks with the dense CRF, the default.")
    ] = None,
    curve: Annotated[
        str | None, Option(metavar="FILE", help="Write the masks' PR curve as .png or .csv.")
    ] = None,
    json: options.JsonOption = False,
    model: Annotated[
        list[str] | None,
        Option(metavar="DIR", help="A model. Repeat it to compare several. Default: bundled."),
    ] = None,
    device: options.DeviceOption = None,
) -> None:
    """Measure CMC, mAP and mINP, or on masks max F and MAE."""
    from resight.results import MaskScores, Scores

    evaluate_model = partial(
        resight.evaluate,
        dataset,
        query=query,
        gallery=gallery,
        embeddings=embeddings,
        protocol=protocol,
        layout=layout,
        rerank=rerank,
        adapt=adapt,
        crop=crop,
        segmenter=segmenter,
        crf=crf,
        curve=curve,
        device=device,
    )
    if model and len(model) > 1:
        _validate_comparison(model, embeddings, curve)
        _print_comparison({name: evaluate_model(model=name) for name in dict.fromkeys(model)}, json)
        return
    scores = cast("Scores | MaskScores", evaluate_model(model=model[0] if model else None))
    if json:
        print_json(asdict(scores))
        return
    print_line(scores.protocol)
    if isinstance(scores, MaskScores):
        print_line(f"{scores.images:,} images: {format_mask_scores(vars(scores))}")
        return
    print_line(f"{scores.queries:,} queries; {scores.skipped_queries:,} more had no match to find")
    print_line(
        f"Rank-1 {scores.rank1:.1%}  Rank-5 {scores.rank5:.1%}  Rank-10 {scores.rank10:.1%}  "
        f"mAP {scores.map:.1%}  mINP {scores.minp:.1%}"
    )


def _validate_comparison(models: list[str], embeddings: str | None, curve: str | None) -> None:
    """Refuse a misspelt model before the others have been run."""
    from resight.model_card import read_any_card
    from resight.model_registry import resolve_model_directory

    if embeddings or curve:
        raise ResightError("`embeddings` and `curve` belong to one model: give `model` once")
    for name in models:
        read_any_card(resolve_model_directory(name))


def _print_comparison(scores_by_model: dict[str, Evaluation], json: bool) -> None:
    from resight.reports.score_tables import build_comparison_table

    if json:
        print_json([{"model": name, **asdict(scores)} for name, scores in scores_by_model.items()])
        return
    for line in build_comparison_table(scores_by_model).to_markdown().splitlines():
        print_line(line)
