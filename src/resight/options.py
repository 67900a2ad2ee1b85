"""The options that Python, the command line and the HTTP API share, each declared once.

This module imports only the standard library, because `resight --help` reads it.
"""

import os
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from resight.errors import ResightError

DEFAULT_DETECTOR = "bundled"
DEFAULT_FALSE_HIT_RATE = 0.05


def _declare_option(default: object, help_text: str, metavar: str | None = None) -> Any:
    return field(default=default, metadata={"help": help_text, "metavar": metavar})


@dataclass(frozen=True)
class DetectorOptions:
    """The scanning options that apply to any source."""

    detector: str | os.PathLike[str] = _declare_option(
        DEFAULT_DETECTOR,
        "A YOLO, YOLOX or DETR ONNX file, a model directory or a Hugging Face model name.",
        "NAME_OR_ONNX",
    )
    detector_size: int | None = _declare_option(
        None, "The long side of the detector's input. Default: the detector's own.", "PIXELS"
    )
    fps: float = _declare_option(2.0, "Frames to sample per second of video.", "RATE")


@dataclass(frozen=True)
class ScanningOptions(DetectorOptions):
    """All scanning options, including those that describe one source."""

    boxes: str | os.PathLike[str] | None = _declare_option(
        None, "Your own boxes for one video: MOT rows, or a CSV file with a header.", "FILE"
    )
    frame_rate: float | None = _declare_option(
        None, "The rate of a directory of numbered frames, or of a raw video stream.", "RATE"
    )

    def __post_init__(self) -> None:
        if self.detector_size is not None and not 64 <= self.detector_size <= 4096:
            raise ResightError(f"detector_size={self.detector_size} must be 64 to 4096")
        for name, rate in (("fps", self.fps), ("frame_rate", self.frame_rate)):
            if rate is not None and not 0 < rate < 10_000:
                raise ResightError(f"{name}={rate} must be above 0 and below 10000")


@dataclass(frozen=True)
class WatchOptions(DetectorOptions):
    """How live streams are scanned and matched."""

    fps: float = _declare_option(5.0, "The most frames to process per second of a stream.", "RATE")
    false_hit_rate: float = _declare_option(
        DEFAULT_FALSE_HIT_RATE, "How often an absent person may match a recent track.", "FRACTION"
    )


@dataclass(frozen=True)
class SearchOptions:
    """How a search ranks, thresholds and filters."""

    top: int = _declare_option(10, "Hits to list per query.", "K")
    false_hit_rate: float = _declare_option(
        DEFAULT_FALSE_HIT_RATE, "Searches for an absent person that may still match.", "FRACTION"
    )
    rerank: bool = _declare_option(False, "Re-rank by shared neighbours.")
    camera: str | None = _declare_option(None, "Only this camera.", "NAME")
    person: str | None = _declare_option(None, "Only entries with this name.", "NAME")
    after: datetime | str | None = _declare_option(None, "Only from this time on.", "TIME")
    before: datetime | str | None = _declare_option(None, "Only before this time.", "TIME")
    adapt: bool = _declare_option(True, "Remove each camera's bias from the scores.")

    def __post_init__(self) -> None:
        if self.top < 1:
            raise ResightError(f"top={self.top} must be 1 or more")
        if not 0 < self.false_hit_rate < 1:
            raise ResightError(f"false_hit_rate={self.false_hit_rate} must be between 0 and 1")
