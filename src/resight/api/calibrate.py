"""`resight calibrate`."""

from pathlib import Path

from msgspec.structs import replace

from resight.datasets.layouts import read_dataset
from resight.errors import ResightError
from resight.evaluation.calibration import fit_calibration, select_calibration_split
from resight.gallery.gallery import Gallery, open_gallery
from resight.inference.embedder import Model, load_model
from resight.io.files import PathLike, is_gallery_directory
from resight.io.outputs import validate_empty_directory
from resight.model_card import CARD_FILENAME, Calibration, copy_model, write_card
from resight.model_registry import is_bundled


def calibrate(
    dataset: PathLike,
    *,
    layout: str | None = None,
    out: PathLike | None = None,
    gallery: PathLike | Gallery | None = None,
    model: PathLike | Model | None = None,
    device: str | None = None,
) -> Calibration:
    """Fit the match threshold on labelled identities that the model did not train on.

    Args:
        dataset: A labelled dataset with 20 or more identities of two crops each.
        layout: Where the paths below `dataset` hold the labels, as in `"{camera}/{identity}_*"`. By
            default it is inferred.
        out: A model directory to calibrate in place, or a new one for a calibrated copy.
        gallery: In place of `out`: a gallery, to which alone the result applies.
        model: A model directory, a bundled name or a loaded `Model`. By default the gallery's, or
            the bundled one.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Returns:
        The fitted `Calibration`.

    Example:
        >>> resight.calibrate("people/", gallery="my-gallery")
    """
    if (out is None) == (gallery is None):
        raise ResightError("give either `out` or `gallery`, to hold the result")
    labelled_dataset = read_dataset(dataset, layout=layout)
    if gallery is not None:
        with open_gallery(gallery, model, device) as gallery_handle:
            split = select_calibration_split(labelled_dataset, gallery_handle.model.card)
            calibration = fit_calibration(split, gallery_handle.model)
            gallery_handle.store.set_calibration(calibration, gallery_handle.model.card.fingerprint)
        return calibration

    directory = Path(out or "")
    if (directory / CARD_FILENAME).is_file() and is_gallery_directory(directory.resolve().parent):
        raise ResightError(
            f"{directory} is the model of a gallery: set `gallery` in place of `out`"
        )
    in_place = (directory / CARD_FILENAME).is_file()
    source = load_model(directory if in_place and model is None else model, device)
    if not in_place:
        validate_empty_directory(directory)
    elif not directory.samefile(source.directory) or is_bundled(directory):
        raise ResightError(
            f"{directory} is another model, or the bundled one: give a new directory"
        )
    calibration = fit_calibration(select_calibration_split(labelled_dataset, source.card), source)
    card = replace(source.card, calibration=calibration)
    if in_place:
        write_card(directory, card)
    else:
        copy_model(source.directory, directory, card)
    return calibration
