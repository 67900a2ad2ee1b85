"""Compiled graphs on disk: importing one takes a third of the time of compiling it."""

import contextlib
import hashlib
import io
import os
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from platformdirs import user_cache_path

from resight.errors import ResightError
from resight.io.atomic import remove_stale_temporaries, write_atomically
from resight.model_card import CARD_FILENAME, BaseCard, compute_file_sha256
from resight.model_registry import BUNDLED_DIRECTORY

MAX_CACHED_GRAPH_COUNT = 16
_REVISION = 2  # increment when the runtime transforms a graph differently before compiling it
_DIGEST_SIZE = hashlib.sha256().digest_size


def get_cache_key(card: BaseCard, graph: Path) -> str | None:
    """Return the checksums of a bundled model or a gallery's copy of one, and None for any other.

    Other weights may be derived from the user's images, and so stay where the user put them.
    """
    checksums = msgspec.json.encode(card.sha256, order="sorted")
    if checksums not in _read_bundled_checksums():
        return None
    # While a model is exported, its card still has the checksums of its source.
    return checksums.decode() if compute_file_sha256(graph) in card.sha256.values() else None


def compile_with_cache(
    core: Any, build_graph: Callable[[], Any], settings: Mapping[str, object], graph_key: str
) -> Any:
    """Import the graph that `graph_key` identifies, or compile and store it.

    A cache that is corrupt or cannot be written only costs the compilation.
    """
    path = _get_cache_path(core, settings, graph_key)
    with contextlib.suppress(OSError, RuntimeError):
        with path.open("rb") as file:
            digest, blob = file.read(_DIGEST_SIZE), file.read()
        if hashlib.sha256(blob).digest() == digest:
            return core.import_model(io.BytesIO(blob), "CPU", settings)
    compiled = core.compile_model(build_graph(), "CPU", settings)
    with contextlib.suppress(OSError, RuntimeError, ResightError):
        blob = compiled.export_model().getvalue()
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(hashlib.sha256(blob).digest() + blob)
        remove_stale_temporaries(path.parent)
        stored = sorted(path.parent.glob("*.blob"), key=os.path.getmtime)
        for outdated in stored[:-MAX_CACHED_GRAPH_COUNT]:
            outdated.unlink()
    return compiled


@cache
def _read_bundled_checksums() -> set[bytes]:
    cards = (msgspec.json.decode(p.read_bytes()) for p in BUNDLED_DIRECTORY.rglob(CARD_FILENAME))
    return {msgspec.json.encode(card["sha256"], order="sorted") for card in cards}


def _get_cache_path(core: Any, settings: Mapping[str, object], graph_key: str) -> Path:
    from openvino import get_version

    cpu = [
        core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
    ]
    limits = os.environ.get("ONEDNN_MAX_CPU_ISA"), os.process_cpu_count()
    key = repr((_REVISION, graph_key, sorted(settings.items()), get_version(), cpu, limits))
    directory = Path(os.environ.get("RESIGHT_CACHE") or user_cache_path("resight"), "compiled")
    return directory / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.blob"
