"""An open gallery."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Self

from numpy.typing import ArrayLike
from PIL import Image

from resight.errors import ResightError
from resight.gallery import source_files
from resight.gallery.backends.factory import create_store
from resight.gallery.catalog import Catalog
from resight.gallery.embedding_records import (
    Label,
    Time,
    build_embedding_records,
    validate_embeddings,
)
from resight.gallery.entries import EntryFilter
from resight.gallery.labels import normalize_label
from resight.gallery.source_media import open_source_media
from resight.inference.embedder import Model, load_model
from resight.io.files import PathLike
from resight.io.frames import ColorOrder
from resight.io.images import ImageLike
from resight.results import Entry


class Gallery:
    """An open gallery, which keeps its model and index loaded between searches.

    Pass it wherever a function takes a gallery. Threads may share it.

    Args:
        location: A directory or a postgresql:// URL.
        create: Create the gallery if it does not exist.
        model: The model of a new gallery; by default the bundled one. An existing gallery uses
            its own copy, and refuses a model with another fingerprint.
        device: `cpu`, `cuda` or `cuda:N`; by default the best available.

    Example:
        >>> with resight.Gallery("my-gallery", create=True) as gallery:
        ...     resight.index("crops/", gallery)
        ...     hits = resight.search("query.jpg", gallery)
    """

    def __init__(
        self,
        location: PathLike,
        *,
        create: bool = False,
        model: PathLike | Model | None = None,
        device: str | None = None,
    ) -> None:
        self.store = create_store(location)
        self.catalog = Catalog(self.store)
        self._device = device
        self._finalizer = weakref.finalize(self, self.store.close)
        if model is not None:
            self.model = load_model(model, device)
        if not self.store.exists():
            if not create:
                raise ResightError(
                    f"{self.store.name} is not a gallery: create one with resight index"
                )
            initial_model = self.model if model is not None else load_model(None, device)
            self.store.create(initial_model.directory, initial_model.card)
        metadata = self.store.read_metadata()
        if model is not None:
            self.store.validate_fingerprint(metadata, self.model.card.fingerprint)

    @cached_property
    def model(self) -> Model:
        """The gallery's model. It loads lazily, so that `forget` works with a corrupt one."""
        return load_model(self.store.get_model_directory(self.store.read_metadata()), self._device)

    def add(
        self,
        embeddings: ArrayLike,
        *,
        person: Label | Iterable[Label] = None,
        camera: Label | Iterable[Label] = None,
        time: Time | Iterable[Time] = None,
        crops: ImageLike | Iterable[ImageLike] | None = None,
        color_order: ColorOrder = "rgb",
    ) -> list[int]:
        """Add embeddings of the gallery's model as new entries, all or none.

        Args:
            embeddings: (n, dimensions) or (dimensions,), of any length.
            person: A name or an integer for all rows, or one per row.
            camera: The same for the camera.
            time: The same for the time: a `datetime`, ISO text or a Unix timestamp. By default now.
            crops: One image per row, kept as its thumbnail. An entry without one is shown grey,
                and prevents re-embedding the gallery.
            color_order: The channel order of arrays in `crops`: `rgb` or `bgr`.

        Returns:
            The id of each new entry, as in a hit's `id`.

        Example:
            >>> gallery.add(gallery.model.embed(frame, boxes_xyxy=boxes), camera="door")
        """
        card = self.model.card
        rows = validate_embeddings(embeddings, card.dimensions, "embeddings")
        directory, records = build_embedding_records(rows, person, camera, time, crops, color_order)
        if not records:
            return []
        self.store.upsert_records(records, card.fingerprint)
        self.store.build_ann_index()
        with self.store.begin_read() as transaction:
            return sorted(transaction.get_ids(EntryFilter(path=directory)).tolist())

    def cameras(self) -> dict[str, int]:
        """Return the entry count of each camera."""
        return self.store.count_entries_by("camera")

    def people(self) -> dict[str, int]:
        """Return the entry count of each person name."""
        return self.store.count_entries_by("person")

    def name(self, ids: Iterable[int], person: str | None) -> int:
        """Set the person name of entries.

        Args:
            ids: Entry ids, such as a hit's `ids`.
            person: The name, or None to remove it.

        Returns:
            How many of `ids` are in the gallery.
        """
        return self.store.set_person(ids, normalize_label(person))

    def rename_person(self, person: str, new_name: str | None) -> int:
        """Rename all entries of a person, and return their count.

        Args:
            person: The current name.
            new_name: The new name; an existing one merges the two people. None removes the name.
        """
        old_name = normalize_label(person)
        return self.store.rename_person(old_name or "", normalize_label(new_name, "new_name"))

    def entry(self, entry_id: int) -> Entry:
        """Return the entry with the id `entry_id`."""
        return self.store.get_stored_entry(entry_id).entry

    def picture(self, entry_id: int) -> Image.Image:
        """Return the crop of `entry_id`: from its image if unchanged, else from its thumbnail."""
        stored = self.store.get_stored_entry(entry_id)
        original = source_files.read_original_crop(stored)
        return original or source_files.read_thumbnail_crop(stored.entry)

    def video(self, entry_id: int) -> str:
        """Return the video path of the track `entry_id`. A missing or modified file is an error."""
        return source_files.resolve_video_path(self.store.get_stored_entry(entry_id))

    def clip(
        self, entry_id: int, start_s: float | None = None, end_s: float | None = None
    ) -> bytes:
        """Encode up to a minute of a track's video.

        Args:
            entry_id: The track's id.
            start_s: The start, in seconds into the video; by default the track's.
            end_s: The end; by default the track's.

        Returns:
            The content of a WebM file, with a second of padding at each end.
        """
        entry = self.catalog.get_entry(entry_id)
        return open_source_media(self.store, entry.source_id).extract_clip(
            (entry.start_s or 0) if start_s is None else start_s,
            (entry.end_s or 0) if end_s is None else end_s,
        )

    def read_scene(self, entry_id: int) -> Image.Image:
        """Return the whole image of `entry_id`, or the video frame that its box is from."""
        entry = self.catalog.get_entry(entry_id)
        time_s = entry.start_s if entry.box_time_s is None else entry.box_time_s
        return self.read_frame(entry.source_id, time_s or 0)

    def read_frame(self, source_id: str, time_s: float = 0) -> Image.Image:
        """Return a frame of a video source, or the image of an image source.

        Args:
            source_id: The source.
            time_s: The time, in seconds into the video.
        """
        return open_source_media(self.store, source_id).read_frame(time_s)

    def __len__(self) -> int:
        return self.store.read_metadata().entry_count

    def __bool__(self) -> bool:
        return True

    def close(self) -> None:
        """Close the database connections. A `with` block does so on exit."""
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def open_gallery(
    gallery: PathLike | Gallery,
    model: PathLike | Model | None = None,
    device: str | None = None,
    *,
    create: bool = False,
) -> Iterator[Gallery]:
    """Open a location for one command. A gallery that the caller opened is left open."""
    if not isinstance(gallery, Gallery):
        with Gallery(gallery, create=create, model=model, device=device) as opened_gallery:
            yield opened_gallery
    elif model is None and device is None:
        yield gallery
    else:
        raise ResightError("an open gallery has its `model` and `device`: pass them to Gallery()")
