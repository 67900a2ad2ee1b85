"""Accuracy on cameras that the model never saw, and the rates of the three verdicts.

    python benchmarks/open_set.py DATASETS [--model NAME] [--validation]

Settings were chosen on the odd identities and on Partial-REID's 001-030, which `--validation`
scores; by default the others are scored. In the verdict table, half of the identities are a gallery
and all are queries, over several random halves. A present query ignores its identity's crops from
its own camera. It is found if its first hit is right and a match.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from reid_crops import Crops, embed_crops
from timing import print_table

import resight
from resight.gallery.entries import EntryFilter
from resight.metrics.adaptation import fit_camera_projection
from resight.metrics.ranking import LabelledEmbeddings, compute_ranking_metrics
from resight.options import SearchOptions
from resight.retrieval.ranker import Ranker

TRIAL_COUNT = 8
SMALL_GALLERY_TRIAL_COUNT = 30
QUERIES_PER_TRIAL = 200


def score_ranking(crops: Crops, model: resight.Model, adapt: bool) -> str:
    embeddings = crops.embeddings
    if adapt:
        projection = fit_camera_projection(embeddings, crops.cameras, model.card.calibration)
        embeddings = projection.apply(embeddings)
    labelled = LabelledEmbeddings(embeddings, crops.identities, crops.cameras)
    scores = compute_ranking_metrics(labelled, labelled, "")
    return f"{100 * scores.rank1:.1f} / {100 * scores.map:.1f}"


def search_gallery(
    queries: Crops, entries: Crops, model: resight.Model, case: str, adapt: bool
) -> Iterator[tuple[bool, bool, str | None]]:
    """Yield whether each query is present, whether its first hit is right, and the verdict."""
    with (
        tempfile.TemporaryDirectory() as directory,
        resight.Gallery(directory, create=True, model=model) as gallery,
    ):
        cameras = None if case == "no cameras" else entries.cameras.tolist()
        ids = np.array(gallery.add(entries.embeddings, camera=cameras))
        with gallery.store.open_snapshot(model.card.fingerprint) as (index, _):
            options = SearchOptions(top=1, adapt=adapt)
            rankers = {
                camera: Ranker(
                    index,
                    model.card.calibration,
                    options,
                    EntryFilter(camera=str(camera) if case == "own camera" else None),
                )
                for camera in set(queries.cameras)
            }
            for embedding, visibility, identity, camera in zip(
                *vars(queries).values(), strict=True
            ):
                is_same = entries.identities == identity
                is_excluded = is_same & (entries.cameras == camera)
                if is_same.any() and (case == "own camera" or (is_same == is_excluded).all()):
                    continue
                for hit in rankers[camera].rank("", embedding, ids[is_excluded], visibility).hits:
                    yield is_same.any(), hit.id in ids[is_same], hit.verdict


def score_verdicts(
    queries: Crops, entries: Crops, model: resight.Model, case: str = "", *, adapt: bool = True
) -> list[str]:
    rng, identities = np.random.default_rng(0), np.unique(entries.identities)
    is_small = case == "1 to 10 people"
    outcomes = defaultdict(list)
    for trial in range(SMALL_GALLERY_TRIAL_COUNT if is_small else TRIAL_COUNT):
        count = trial % 10 + 1 if is_small else len(identities) // 2
        gallery = entries[np.isin(entries.identities, rng.permutation(identities)[:count])]
        chosen = queries[rng.permutation(len(queries.identities))[:QUERIES_PER_TRIAL]]
        for is_present, is_right, verdict in search_gallery(chosen, gallery, model, case, adapt):
            if is_present:
                outcomes["Rank-1"].append(is_right)
                outcomes["found"].append(is_right and verdict == "match")
                outcomes["right, possible"] += [verdict != "no"] * is_right
            else:
                outcomes["false matches"].append(verdict == "match")
                outcomes["absent, possible"].append(verdict != "no")
    names = ("Rank-1", "false matches", "found", "right, possible", "absent, possible")
    return [f"{np.mean(outcomes[name]):.1%}" if outcomes[name] else "" for name in names]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--no-verdicts", action="store_true")
    arguments = parser.parse_args()
    model = resight.load_model(arguments.model)

    def load_split(name: str, *, greyscale: bool = False) -> Crops:
        crops = embed_crops(arguments.datasets, name, model, greyscale=greyscale)
        is_validation = crops.identities <= 30 if name == "Partial-REID" else crops.identities % 2
        return crops[is_validation == arguments.validation]

    print_table(
        ("Rank-1 / mAP", "Plain", "Adapted", "All identities, plain", "All identities, adapted"),
        *(
            (
                name,
                *(
                    score_ranking(crops, model, adapt)
                    for crops in (load_split(name), embed_crops(arguments.datasets, name, model))
                    for adapt in (False, True)
                ),
            )
            for name in ("WARD", "PKU-Reid")
        ),
    )
    if arguments.no_verdicts:
        return
    ward, pku, partial, market = map(
        load_split, ("WARD", "PKU-Reid", "Partial-REID", "Market-1501")
    )
    occluded, whole = (partial[partial.cameras == kind] for kind in ("occluded", "whole"))
    grey = load_split("Market-1501", greyscale=True)
    cases = [
        ("WARD", ward, ward, "", True),
        ("WARD", ward, ward, "", False),
        ("WARD", ward, ward, "own camera", True),
        ("WARD", ward, ward, "no cameras", True),
        ("WARD", ward, ward, "1 to 10 people", True),
        ("WARD", ward, ward, "1 to 10 people", False),
        ("PKU-Reid", pku, pku, "", True),
        ("PKU-Reid", pku, pku, "own camera", True),
        ("Partial-REID, occluded", occluded, whole, "", True),
        ("Market-1501", market, market, "", True),
        ("Market-1501, greyscale", grey, grey, "", True),
        ("Market-1501, greyscale queries", grey, market, "", True),
    ]
    print_table(
        ("Case", "Rank-1", "False matches", "Found", "Right, possible", "Absent, possible"),
        *(
            (
                ", ".join(filter(None, (name, case, "" if adapt else "not adapted"))),
                *score_verdicts(queries, entries, model, case, adapt=adapt),
            )
            for name, queries, entries, case, adapt in cases
        ),
    )


if __name__ == "__main__":
    main()
