"""Turn a finished run into a bundled model: an embedder, a segmenter or a detector.

    python scripts/bundle_model.py RUN_DIR DATASETS_DIR OUT_DIR [--sizes 140x70 ...] [--no-scores]

It exports the run with its weights stored once. In the card, the directories that the `prepare_*`
scripts write are replaced by the public datasets that they derive from.

An embedder is quantized to int8, at the run's input size in OUT_DIR and at each further size in a
subdirectory, for `resight.model_registry` to name. Each size is calibrated on identities that it
did not train on, and evaluated; the scores are stored in its card, and select nothing.
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

import resight
from resight.datasets.layouts import read_dataset
from resight.datasets.samples import RESEARCH_ONLY_LICENSE, Dataset
from resight.evaluation.calibration import embed_calibration_crops
from resight.exporters.embedder import export_embedder
from resight.io.atomic import write_atomically
from resight.io.files import find_images
from resight.io.outputs import validate_empty_directory
from resight.metrics.calibration_fit import fit_impostor_model
from resight.model_card import (
    CARD_FILENAME,
    DetectorCard,
    EmbedderCard,
    TrainingSource,
    parse_size,
    read_any_card,
    read_embedder_card,
    write_card,
)

STREET_DATASETS = ("Clothing Co-Parsing", "Penn-Fudan, the Penn scenes")
PUBLIC_DATASETS = {
    "street_people": STREET_DATASETS,
    "more_street_people": STREET_DATASETS,
    "masked_people": STREET_DATASETS,
    "cuhk01_identities": ("CUHK01",),
    "cuhk03_identities": ("CUHK03",),
    "mot17_identities": ("MOT17, sequences 04, 05, 10, 11 and 13",),
    "single_view_identities": ("PASCAL VOC2012", *STREET_DATASETS),
}
OCCLUDER_DATASETS = ("DUTS-TR, as occluders", *STREET_DATASETS)
# int8 ranges come from equally many crops of each, where they exist.
CALIBRATION_DIRECTORIES = ("market1501/bounding_box_train", "cuhk03_identities", "mot17_identities")
CALIBRATION_CROPS_PER_DIRECTORY = 320
VALIDATION_IDENTITIES = {
    "market1501/bounding_box_test": ("{identity}_c{camera}s*", lambda identity: identity % 2),
    "ward": (None, lambda identity: identity % 2),
    "pku_reid_part/train": ("{identity}/{camera}_*", lambda identity: identity % 2),
    "partial_reid": (None, lambda identity: identity <= 30),
}
PARTIAL_REID_PROTOCOLS = ("occluded", "occluded-001-030", "occluded-031-060", "partial")


def sample_calibration_crops(datasets: Path) -> Iterator[str]:
    for name in CALIBRATION_DIRECTORIES:
        if (datasets / name).is_dir():
            paths = find_images(datasets / name)
            yield from random.Random(0).sample(paths, CALIBRATION_CROPS_PER_DIRECTORY)


def read_calibration_datasets(datasets: Path) -> Iterator[Dataset]:
    """Yield the validation identities of the sets and splits that no model trains on."""
    for name, (layout, is_validation) in VALIDATION_IDENTITIES.items():
        dataset = read_dataset(datasets / name, layout=layout)
        samples = tuple(s for s in dataset.samples if is_validation(int(s.identity)))
        yield Dataset(name, dataset.license, samples, (), ())


def store_calibration(directory: Path, datasets: Path) -> None:
    model = resight.load_model(directory, "cpu")
    crops = [embed_calibration_crops(d, model) for d in read_calibration_datasets(datasets)]
    calibration = fit_impostor_model(crops, "Market-1501, WARD, PKU-Reid and Partial-REID")
    write_card(directory, replace(model.card, calibration=calibration))


def store_scores(directory: Path, datasets: Path) -> None:
    model, partial = resight.load_model(directory, "cpu"), datasets / "partial_reid"
    scores = {"Market-1501": resight.evaluate(datasets / "market1501", model=model)} | {
        f"Partial-REID, {protocol}": resight.evaluate(partial, protocol=protocol, model=model)
        for protocol in PARTIAL_REID_PROTOCOLS
    }
    write_card(directory, replace(read_embedder_card(directory), scores=scores))
    for name, metrics in scores.items():
        print(f"{directory}: {name}: Rank-1 {metrics.rank1:.1%}, mAP {metrics.map:.1%}")


def credit_public_datasets(directory: Path) -> None:
    card = read_any_card(directory)
    sources = []
    for source in card.trained_on:
        match PUBLIC_DATASETS.get(source.name):
            case None:
                sources.append(source)
            case (name,):  # keeps the digest and the split, which identify held-out identities
                sources.append(replace(source, name=name, license=RESEARCH_ONLY_LICENSE))
            case names:
                sources += (TrainingSource(name, RESEARCH_ONLY_LICENSE) for name in names)
    if card.recipe.get("augment", {}).get("occluders"):
        sources += (TrainingSource(name, RESEARCH_ONLY_LICENSE) for name in OCCLUDER_DATASETS)
    write_card(directory, replace(card, trained_on=tuple(dict.fromkeys(sources))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "datasets", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--sizes", nargs="*", type=parse_size, help="default: the extra_sizes")
    parser.add_argument("--no-scores", action="store_true")
    arguments = parser.parse_args()
    run, datasets, output_directory = arguments.run, arguments.datasets, arguments.out
    card = read_any_card(run)
    if isinstance(card, EmbedderCard):
        sizes = arguments.sizes
        if sizes is None:
            sizes = [tuple(size) for size in card.recipe.get("extra_sizes", ())]
        crops = list(sample_calibration_crops(datasets))
        validate_empty_directory(output_directory)
        with write_atomically(output_directory) as temporary_path:
            print(export_embedder(run, card, temporary_path, crops, int8=True, extra_sizes=sizes))
    else:
        source = "person_scenes" if isinstance(card, DetectorCard) else "masked_people"
        images = datasets / source / "images"
        print(resight.export(run, output_directory, int8=True, calibrate=images))

    directories = [path.parent for path in sorted(output_directory.rglob(CARD_FILENAME))]
    for directory in directories:
        credit_public_datasets(directory)
        if isinstance(card, EmbedderCard):
            store_calibration(directory, datasets)
    if isinstance(card, EmbedderCard) and not arguments.no_scores:
        for directory in directories:
            store_scores(directory, datasets)
    byte_count = sum(path.stat().st_size for path in output_directory.rglob("*") if path.is_file())
    print(f"{byte_count / 1e6:.1f} MB in {', '.join(map(str, directories))}")


if __name__ == "__main__":
    main()
