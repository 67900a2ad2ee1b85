"""Response models."""

import base64
import io
import zlib
from collections.abc import Sequence
from typing import Annotated, Literal

from PIL import Image
from pydantic import BaseModel, Field, PlainSerializer

from resight.results import Verdict


def escape_surrogates(text: str) -> str:
    """A file's name need not be valid Unicode, and JSON must be."""
    return text.encode("utf-8", "backslashreplace").decode()


def encode_data_url(image: Image.Image, kind: Literal["jpeg", "png"] = "jpeg") -> str:
    encoded = io.BytesIO()
    image.save(encoded, kind, quality=90, compress_level=1, compress_type=zlib.Z_RLE)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"


Text = Annotated[str, PlainSerializer(escape_surrogates, return_type=str)]
Box = Annotated[Sequence[int], Field(min_length=4, max_length=4)]
DataUrl = Annotated[str, Field(description="An image, as a data: URL.")]


class ErrorResponse(BaseModel):
    detail: str = Field(description="The cause and the remedy, in one line.")


class HealthResponse(BaseModel):
    status: Literal["ok"] = "ok"
    entries: int


class GalleryResponse(BaseModel):
    name: Text
    entries: int
    cameras: dict[str, int]
    people: dict[str, int]
    adds_by_path: bool
    add_from: list[Text] = Field(description="If any, the only directories that may be added from.")
    largest_upload: int = Field(description="In bytes.")


class HitResponse(BaseModel):
    id: int
    ids: list[int] = Field(description="`id`, and the other tracks of an appearance in a video.")
    query: Text
    path: Text
    score: float
    match: bool | None = Field(description="Null if the model has no threshold.")
    verdict: Verdict | None = Field(description="`match` is true for the first alone.")
    reason: str | None = Field(None, description="Why a rule overrode the score.")
    plain_score: float | None = None
    box_xyxy: Box | None = None
    start_s: float | None = None
    end_s: float | None = None
    box_time_s: float | None = None
    time: str | None = None
    camera: str | None = None
    person: str | None = None


class VideoResponse(BaseModel):
    path: Text
    seconds: float
    problem: Text | None = Field(description="Why only a part could be read.")


class SearchResponse(BaseModel):
    found: bool | None = Field(description="Whether any hit is a match; null without a threshold.")
    threshold: float | None
    possible_threshold: float | None
    visibility: float = Field(description="The unoccluded fraction of the query.")
    searched: int
    hits: list[HitResponse]
    videos: list[VideoResponse] = Field(description="Those with a hit.")
    warnings: list[Text]


class EmbedResponse(BaseModel):
    embeddings: list[list[float]] = Field(description="One of unit length per image.")


class PreviewResponse(BaseModel):
    width: int
    height: int
    is_scene: bool = Field(description="Whether it is a scene, not a crop of one person.")
    picture: DataUrl


class DetectResponse(BaseModel):
    boxes_xyxy: list[Box]
    selected_xyxy: Box | None = Field(None, description="The person at the given point.")


class SegmentResponse(BaseModel):
    mask: DataUrl = Field(description="A grey PNG of the image's size, or of the given box's.")
    box_xyxy: Box | None = Field(description="The visible body in the whole image, if found.")


class ExplainResponse(BaseModel):
    score: float
    query: DataUrl
    match: DataUrl
    query_heat: DataUrl
    match_heat: DataUrl


class AddResponse(BaseModel):
    added: int
    unchanged: int
    skipped: list[Text]
    skip_reasons: dict[Text, Text] = Field(description="Why each of `skipped` was not read.")
    total: int
    excluded: list[Text] = Field(description="Left as they are: a person in them was forgotten.")
    restored: list[Text] = Field(description="Forgotten files that were indexed again.")
    outdated: list[Text] = Field(description="Unchanged, and scanned with other options.")
    warnings: list[Text]


class JobStatus(BaseModel):
    id: int
    path: Text
    state: Literal["waiting", "running", "done", "stopped", "failed", "interrupted"] = "waiting"
    done: float = Field(default=0, description="Files; a video counts in fractions.")
    total: int = 0
    kept_entries: int = Field(default=0, description="Those committed so far, in any state.")
    kept_files: int = 0
    created_at: float
    result: AddResponse | None = None
    error: Text | None = None

    @property
    def is_finished(self) -> bool:
        return self.state not in ("waiting", "running")


class NameResponse(BaseModel):
    named: int


class ForgetResponse(BaseModel):
    forgotten: int
