"""`resight group`."""

from resight.errors import ResightError
from resight.indexing.inputs import Scanning
from resight.inference.embedder import Model
from resight.io.destinations import Destination
from resight.io.files import PathLike
from resight.io.outputs import validate_empty_directory, validate_output_files
from resight.ops.skipping import format_count, summary_log
from resight.reports.groups import copy_group_crops, write_group_csv, write_group_report
from resight.results import Group
from resight.retrieval.grouping import build_groups, label_identities
from resight.retrieval.sources import MixedSources, list_mixed_sources, open_sources

MAX_CROP_COUNT = 200_000


def group(
    source: MixedSources,
    *,
    detect: bool | None = None,
    scanning: Scanning | None = None,
    out: PathLike | None = None,
    threshold: float | None = None,
    csv: Destination | None = None,
    html: Destination | None = None,
    model: PathLike | Model | None = None,
    device: str | None = None,
) -> tuple[Group, ...]:
    """Cluster entries by identity, across cameras and without labels.

    People whom one camera shows at the same time are never in one group.

    Args:
        source: A gallery, an image, a video or a directory, or a list of them.
        detect: Take every image as a scene (True) or as a crop (False). By default this is decided
            per image.
        scanning: The options for videos and scenes.
        out: A new directory that gets a subdirectory of crops per group.
        threshold: Two groups merge while their mean cosine is above this. By default it follows
            from the model's calibration and the source, and each camera's bias is removed first.
        csv: A path or an open binary file for a row per sighting.
        html: The same for a self-contained page, with each person's best view, cameras and times.
        model: A model directory, a bundled name or a loaded `Model`. By default the gallery's, or
            the bundled one.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Returns:
        The groups, largest first.

    Example:
        >>> [group.cameras for group in resight.group(["door.mp4", "yard.mp4"])]
    """
    if threshold is not None and not -1 <= threshold <= 1:
        raise ResightError(f"threshold={threshold} must be a cosine, from -1 to 1")
    sources, scanning = list_mixed_sources(source), scanning or Scanning()
    validate_output_files([csv, html], [*sources, scanning.boxes])
    if out is not None:
        validate_empty_directory(out)
    with (
        open_sources(sources, detect, scanning, model, device) as (corpus, _),
        corpus.open_snapshot() as snapshot,
    ):
        index = snapshot.index
        ids = index.get_ids()
        if len(ids) > MAX_CROP_COUNT:
            raise ResightError(
                f"{len(ids):,} crops are over the limit of {MAX_CROP_COUNT:,}: split them"
            )
        entries, embeddings = index.get_entries(ids), index.get_embeddings(ids)
        sample = index.sample_entries()
        scanned = index.get_scan_summaries({e.path for e in entries if e.start_s is not None})

    labels = label_identities(entries, embeddings, sample, snapshot.calibration, threshold)
    groups, brief_entries = build_groups(entries, embeddings, labels)
    if brief_entries:
        summary_log.info(
            "not counted: %s in one frame only, matching no longer sighting; `html` shows them",
            format_count(len(brief_entries), "detection"),
        )
    if out is not None:
        copy_group_crops(out, groups)
    if csv is not None:
        write_group_csv(csv, groups)
    if html is not None:
        write_group_report(html, groups, brief_entries, scanned, snapshot.skip_reasons)
    return groups
