"""Turning embeddings that a caller computed into the records of a gallery."""

import os
import secrets
import time as clock
from collections.abc import Callable, Iterable
from datetime import datetime
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from resight.errors import ResightError
from resight.gallery.entries import FileRecord
from resight.gallery.labels import normalize_label, parse_timestamp
from resight.io.frames import ColorOrder, convert_to_rgb_order, validate_color_order
from resight.io.images import (
    ImageLike,
    encode_thumbnail,
    name_item_in_errors,
    read_image,
    to_image_iterable,
)
from resight.io.placeholder import encode_placeholder_thumbnail
from resight.io.uploads import UPLOAD_DIRECTORY
from resight.ops.similarity import l2_normalize
from resight.results import Entry
from resight.type_aliases import Float32Array

type Label = str | int | None
type Time = datetime | str | float | None


def validate_embeddings(values: ArrayLike, dimensions: int, parameter_name: str) -> Float32Array:
    """Return one or several embeddings as (n, dimensions), of unit length."""
    expected = f"expected (n, {dimensions}) or ({dimensions},) from `gallery.model.embed`"
    try:
        embeddings = np.asarray(values, np.float64)
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise ResightError(f"`{parameter_name}` is not an array of numbers: {expected}") from error
    if embeddings.shape != (0,) and (
        embeddings.ndim not in (1, 2) or embeddings.shape[-1] != dimensions
    ):
        raise ResightError(f"`{parameter_name}` has the shape {embeddings.shape}: {expected}")
    embeddings = embeddings.reshape(-1, dimensions)
    is_valid = np.isfinite(embeddings).all(1) & embeddings.any(1)
    if not is_valid.all():
        raise ResightError(f"{parameter_name}[{is_valid.argmin()}] is zero, NaN or infinite")
    return l2_normalize(embeddings / np.abs(embeddings).max(1, keepdims=True))


def build_embedding_records(
    embeddings: Float32Array,
    person: Label | Iterable[Label],
    camera: Label | Iterable[Label],
    time: Time | Iterable[Time],
    crops: ImageLike | Iterable[ImageLike] | None,
    color_order: ColorOrder,
) -> tuple[str, list[FileRecord]]:
    """Return a new virtual directory, and one record in it per row."""
    count, token = len(embeddings), secrets.token_hex(16)
    directory = os.path.join(UPLOAD_DIRECTORY, "embeddings", token[:12])
    columns = zip(
        _broadcast(person, count, "person", _parse_label),
        _broadcast(camera, count, "camera", _parse_label),
        _broadcast(time, count, "time", _parse_time),
        _encode_thumbnails(crops, count, color_order),
        strict=True,
    )
    records = []
    for row, (name, camera_name, timestamp, thumbnail) in enumerate(columns):
        path = os.path.join(directory, str(row))
        entry = Entry(path, time=timestamp, camera=camera_name, person=name, thumbnail=thumbnail)
        records.append(FileRecord(path, [entry], embeddings[row, None], digest=f"{token}-{row}"))
    return directory, records


def _broadcast[Value](
    values: object, count: int, parameter_name: str, parse: Callable[[object, str], Value]
) -> list[Value]:
    """Parse one value for all `count` rows, or one for each."""
    if isinstance(values, str | bytes) or not np.iterable(values):
        return [parse(values, parameter_name)] * count
    parsed = [parse(value, parameter_name) for value in values]
    if len(parsed) != count:
        raise ResightError(f"`{parameter_name}` has {len(parsed)} values for {count} embeddings")
    return parsed


def _parse_label(value: object, parameter_name: str) -> str | None:
    if not isinstance(value, str | Integral | None):
        raise ResightError(
            f"{parameter_name}={value!r} is not a label: expected text or an integer"
        )
    return None if value is None else normalize_label(str(value), parameter_name)


def _parse_time(value: object, parameter_name: str) -> float | None:
    if value is None:
        return clock.time()
    if isinstance(value, Real):
        try:
            value = datetime.fromtimestamp(float(value))
        except ValueError, OverflowError, OSError:
            raise ResightError(f"{parameter_name}={value} is not a Unix timestamp") from None
    return parse_timestamp(value if isinstance(value, datetime) else str(value), parameter_name)


def _encode_thumbnails(
    crops: ImageLike | Iterable[ImageLike] | None, count: int, color_order: ColorOrder
) -> list[bytes]:
    validate_color_order(color_order)
    if crops is None:
        return [encode_placeholder_thumbnail()] * count
    thumbnails = []
    images: Iterable[ImageLike] = to_image_iterable(crops)
    for index, crop in enumerate(images):
        with name_item_in_errors("crops", index):
            image = read_image(convert_to_rgb_order(crop, color_order), reduced=True)
        thumbnails.append(encode_thumbnail(image))
    if len(thumbnails) != count:
        raise ResightError(f"`crops` has {len(thumbnails)} images for {count} embeddings")
    return thumbnails
