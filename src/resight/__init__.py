"""Person re-identification that works when the person is half hidden."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from resight.api.calibrate import calibrate
    from resight.api.crop import crop
    from resight.api.demo import demo
    from resight.api.embed import embed
    from resight.api.evaluate import evaluate
    from resight.api.explain import explain
    from resight.api.export import export
    from resight.api.forget import forget
    from resight.api.forget_preview import ForgetPreview, confirm_forget, preview_forget
    from resight.api.gallery import Gallery
    from resight.api.group import group
    from resight.api.groups import GalleryGroup, Groups
    from resight.api.index import index
    from resight.api.info import info
    from resight.api.monitor import Monitor
    from resight.api.reviews import Reviews
    from resight.api.search import search
    from resight.api.segment import segment
    from resight.api.track import track
    from resight.api.train import train
    from resight.api.watch import watch
    from resight.api.wrap import wrap
    from resight.errors import ResightError
    from resight.gallery.catalog import Catalog
    from resight.gallery.records import GalleryEntry
    from resight.indexing.inputs import Scanning
    from resight.indexing.stream_events import WatchEvent
    from resight.inference.embedder import Model, load_model
    from resight.inference.segmenter import Segmenter, load_segmenter
    from resight.io.uploads import Upload
    from resight.model_card import Calibration
    from resight.reproduction.run import Reproduced, reproduce
    from resight.results import (
        Crop,
        Demo,
        Embeddings,
        Entry,
        Explanation,
        Exported,
        Group,
        Hit,
        Indexed,
        MaskEvaluation,
        QuerySummary,
        ScanSummary,
        Scores,
        SearchResult,
        Segment,
        Trained,
    )
    from resight.retrieval.review_ranking import Review
    from resight.tracking.recording import TrackedVideo
    from resight.tracking.track import Track, Tracklet
    from resight.tracking.tracker import Tracker
    from resight.web.server import serve

__all__ = [
    "Calibration",
    "Catalog",
    "Crop",
    "Demo",
    "Embeddings",
    "Entry",
    "Explanation",
    "Exported",
    "ForgetPreview",
    "Gallery",
    "GalleryEntry",
    "GalleryGroup",
    "Group",
    "Groups",
    "Hit",
    "Indexed",
    "MaskEvaluation",
    "Model",
    "Monitor",
    "QuerySummary",
    "Reproduced",
    "ResightError",
    "Review",
    "Reviews",
    "ScanSummary",
    "Scanning",
    "Scores",
    "SearchResult",
    "Segment",
    "Segmenter",
    "Track",
    "TrackedVideo",
    "Tracker",
    "Tracklet",
    "Trained",
    "Upload",
    "WatchEvent",
    "calibrate",
    "confirm_forget",
    "crop",
    "demo",
    "embed",
    "evaluate",
    "explain",
    "export",
    "forget",
    "group",
    "index",
    "info",
    "load_model",
    "load_segmenter",
    "preview_forget",
    "reproduce",
    "search",
    "segment",
    "serve",
    "track",
    "train",
    "watch",
    "wrap",
]

# Any other class is in `results`, and any other function in the `api` module of its name.
_MODULES_BY_NAME = {
    "Calibration": "model_card",
    "Reproduced": "reproduction.run",
    "reproduce": "reproduction.run",
    "Scanning": "indexing.inputs",
    "Gallery": "api.gallery",
    "Upload": "io.uploads",
    "WatchEvent": "indexing.stream_events",
    "serve": "web.server",
    "Monitor": "api.monitor",
    "preview_forget": "api.forget_preview",
    "confirm_forget": "api.forget_preview",
    "ForgetPreview": "api.forget_preview",
    "Groups": "api.groups",
    "GalleryGroup": "api.groups",
    "Reviews": "api.reviews",
    "Catalog": "gallery.catalog",
    "GalleryEntry": "gallery.records",
    "Review": "retrieval.review_ranking",
    "TrackedVideo": "tracking.recording",
    "Track": "tracking.track",
    "Tracklet": "tracking.track",
    "Tracker": "tracking.tracker",
    "ResightError": "errors",
    "Model": "inference.embedder",
    "load_model": "inference.embedder",
    "Segmenter": "inference.segmenter",
    "load_segmenter": "inference.segmenter",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `resight --help` does not wait for NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'resight' has no attribute {name!r}")
    module = _MODULES_BY_NAME.get(name, "results" if name[0].isupper() else f"api.{name}")
    return getattr(import_module(f"resight.{module}"), name)


def __dir__() -> list[str]:
    return __all__
