"""Ablation of the bundled model's recipes, with one short training run per component.

python benchmarks/ablation.py DATASETS OUT [ROW...]                # the `market` recipe
python benchmarks/ablation.py DATASETS OUT [ROW...] --from MODEL   # `market-crowds`

Only validation data is scored: the held-out Market identities, and Partial-REID's queries 001-030.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

from timing import print_table

import resight
from resight.reproduction.trials import train_trial_embedder

NO_STREET_PEOPLE = "no street_people or background replacement"
COLUMNS = ("Held-out Market", "Occluded", "Partial")


@dataclass(frozen=True)
class Study:
    recipe: str
    dataset_names: tuple[str, ...]
    base_settings: dict[str, object]
    rows: dict[str, dict[str, object]]


MARKET_STUDY = Study(
    "market",
    ("market1501", "street_people"),
    {
        "epochs": 2,
        "batch.people": 8,
        "network.height": 112,
        "network.width": 56,
        "optimizer.frozen": 50,  # the first six blocks
    },
    {
        "all": {},
        "all, at another batch size": {"batch.people": 9},
        "no MVI2P": {"multiview.enabled": False},
        "no occluders": {"augment.occlude": 0},
        "no partial crops": {"augment.partial": 0},
        "no colour jitter or blur": {"augment.colour": 0, "augment.blur": 0},
        NO_STREET_PEOPLE: {"augment.background": 0},
        "no visibility": {"network.visibility": False},
        "no triplet loss": {"loss.triplet": 0},
    },
)
CROWDS_STUDY = Study(
    "market-crowds",
    ("market1501", "street_people", "more_street_people"),
    {"epochs": 1, "network.height": 140, "network.width": 70},
    {
        "all": {},
        "at 168x84": {"network.height": 168, "network.width": 84},
        "no foreground people, centre occluders or box jitter": {
            f"augment.{name}": 0 for name in ("crowd", "held", "misframe")
        },
        "no oversampling of street_people": {"batch.least_crops": 1},
    },
)


def train_and_evaluate(
    datasets: Path, output_directory: Path, study: Study, row: str, start: str
) -> list[float]:
    """Train the variant `row` of `study`, and return its mAP for each of `COLUMNS`."""
    dataset_names = study.dataset_names[:1] if row == NO_STREET_PEOPLE else study.dataset_names
    settings = study.base_settings | study.rows[row]
    settings |= {"average": 0, "rewind": 0}  # weight averaging would mask a short run's effect
    settings |= {"start": start, "augment.occluders": str(datasets / "occluders")}
    sources = [datasets / name for name in dataset_names]
    model = train_trial_embedder(sources, output_directory / row, study.recipe, settings, None)
    held_out_map = json.loads(
        (output_directory / row / "metrics.jsonl").read_text().splitlines()[-1]
    )["map"]
    return [held_out_map] + [
        resight.evaluate(datasets / "partial_reid", protocol=f"{protocol}-001-030", model=model).map
        for protocol in ("occluded", "partial")
    ]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("rows", nargs="*")
    parser.add_argument("--from", dest="start", default="pretrained")
    arguments = parser.parse_args()
    study = MARKET_STUDY if arguments.start == "pretrained" else CROWDS_STUDY
    scores = {
        row: train_and_evaluate(
            arguments.datasets, arguments.output_directory, study, row, arguments.start
        )
        for row in arguments.rows or study.rows
    }
    print_table(
        ("mAP", *COLUMNS), *([row, *(f"{score:.1%}" for score in scores[row])] for row in scores)
    )


if __name__ == "__main__":
    main()
