"""The bundled models, by name."""

from pathlib import Path

from resight.io.files import PathLike

BUNDLED_DIRECTORY = Path(__file__).with_name("bundled")
BUNDLED_EMBEDDER_DIRECTORY = BUNDLED_DIRECTORY / "person"
BUNDLED_SEGMENTER_DIRECTORY = BUNDLED_DIRECTORY / "segmenter"
BUNDLED_DETECTOR_DIRECTORY = BUNDLED_DIRECTORY / "detector"

# "bundled" is the default of its kind. The other embedders are its weights at other input sizes.
MODEL_DIRECTORIES = {
    "bundled-fast": BUNDLED_EMBEDDER_DIRECTORY / "112x42",
    "bundled-accurate": BUNDLED_EMBEDDER_DIRECTORY / "196x98",
    "bundled-segmenter": BUNDLED_SEGMENTER_DIRECTORY,
}


def is_bundled(directory: Path) -> bool:
    """Whether `directory` is part of the installed package, which must not be modified."""
    return directory.resolve().is_relative_to(BUNDLED_DIRECTORY.resolve())


def resolve_model_directory(
    model: PathLike | None, default: Path = BUNDLED_EMBEDDER_DIRECTORY
) -> Path:
    """Return the directory of a registered name or a path; `default` for None and "bundled"."""
    if model is None or model == "bundled":
        return default
    return MODEL_DIRECTORIES.get(model, Path(model)) if isinstance(model, str) else Path(model)
