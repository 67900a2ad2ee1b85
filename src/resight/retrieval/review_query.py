"""Building the stored query of a review."""

import io
import os
from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image

from resight.errors import ResightError
from resight.gallery.catalog import read_gallery_entries
from resight.gallery.entries import EntryNotFoundError
from resight.gallery.gallery import Gallery
from resight.gallery.review_records import ReviewQuery, StoredReview
from resight.gallery.schema import Transaction
from resight.indexing.inputs import Scanning
from resight.io.images import ImageLike, encode_thumbnail, to_image_iterable
from resight.io.uploads import Upload, read_image_or_upload
from resight.model_card import compute_file_sha256
from resight.ops.boxes import scale_box
from resight.ops.similarity import fuse_embeddings, sample_evenly
from resight.retrieval.query import embed_queries
from resight.type_aliases import Box, Float32Array

type QueryImages = ImageLike | Upload | Iterable[ImageLike | Upload]

MAX_QUERY_ENTRIES = 32


def build_image_query(
    gallery: Gallery,
    images: QueryImages,
    box_xyxy: Box | None,
    detect: bool | None,
    scanning: Scanning | None,
) -> ReviewQuery:
    items: list[ImageLike | Upload] = list(to_image_iterable(images))
    (query,) = embed_queries(items, gallery.model, box_xyxy, False, scanning, detect=detect)
    contents = [item.digest for item in items if isinstance(item, Upload)]
    paths = [item for item in items if isinstance(item, str | os.PathLike)]
    contents += map(compute_file_sha256, filter(os.path.isfile, paths))
    return ReviewQuery(
        crops=tuple(encode_thumbnail(read_image_or_upload(crop, True)) for crop in query.images),
        embedding=tuple(query.embedding.tolist()),
        fingerprint=gallery.model.card.fingerprint,
        visibility=query.visibility,
        name=os.path.basename(query.name).encode("utf-8", "backslashreplace").decode(),
        contents=tuple(contents),
        box_xyxy=None if box_xyxy is None else scale_box(box_xyxy, (1, 1)),  # as Python integers
    )


def build_entry_query(gallery: Gallery, entry_ids: Sequence[int]) -> ReviewQuery:
    """Of many entries, an evenly spaced sample is the query."""
    ids = sample_evenly(np.array(entry_ids, np.int64), MAX_QUERY_ENTRIES).tolist()
    entries = gallery.catalog.get_entries(ids)
    if not entries:
        raise EntryNotFoundError("the gallery has none of the entries to search for")
    return ReviewQuery(
        entry_ids=tuple(entry.id for entry in entries),
        visibility=max(entry.visibility for entry in entries),
    )


def compute_query_embedding(gallery: Gallery, review: StoredReview) -> Float32Array:
    query, card = review.query, gallery.model.card
    if query.crops and query.fingerprint == card.fingerprint:
        return np.array(query.embedding, np.float32)
    if query.crops:  # the gallery has been re-embedded
        crops = [Image.open(io.BytesIO(crop)) for crop in query.crops]
        return embed_queries(crops, gallery.model, None, False, None, detect=False)[0].embedding
    with gallery.store.begin_read() as transaction:
        ids = [entry_id for entry_id in query.entry_ids if entry_id not in review.rejected_ids]
        return _fuse_entries(transaction, ids or query.entry_ids, card.dimensions)


def _fuse_entries(transaction: Transaction, ids: Iterable[int], dimensions: int) -> Float32Array:
    if not (entries := read_gallery_entries(transaction, ids)):
        raise ResightError("the entries of this review's query are gone: start a new review")
    embeddings = transaction.get_embeddings(np.array([entry.id for entry in entries]), dimensions)
    return fuse_embeddings(embeddings, np.array([e.visibility for e in entries], np.float32))
