"""Request and response models for live streams."""

from pydantic import BaseModel, Field

from resight.indexing.live_stream import StreamState
from resight.results import Verdict
from resight.web.schemas.requests import BaseRequest, Name, ReviewId
from resight.web.schemas.responses import Box, DataUrl, Text


class StreamRequest(BaseRequest):
    url: str = Field(max_length=4096, pattern=r"^[^\x00]+$", description="It is never stored.")
    camera: Name | None = None
    expire: str | None = Field(None, max_length=40, examples=["24h"])


class WatchRequest(BaseRequest):
    review_id: ReviewId


class StreamResponse(BaseModel):
    id: int
    url: Text = Field(description="Without its credentials.")
    camera: str
    state: StreamState
    reason: Text | None
    people: int = Field(description="The number in view.")


class StreamsResponse(BaseModel):
    streams: list[StreamResponse]


class TrackedPersonResponse(BaseModel):
    track_id: int
    box_xyxy: Box
    verdict: Verdict | None
    review_id: str | None


class StreamFrameResponse(BaseModel):
    picture: DataUrl | None = None
    width: int | None = None
    height: int | None = None
    timestamp: float | None = None
    people: list[TrackedPersonResponse] = Field(default_factory=list)


class WatchResponse(BaseModel):
    review_id: str
    title: Text


class WatchesResponse(BaseModel):
    watches: list[WatchResponse]


class AlertResponse(WatchResponse):
    id: int
    stream_id: int
    camera: str
    timestamp: float
    track_id: int
    box_xyxy: Box
    score: float
    verdict: Verdict
    entry_id: int | None = Field(description="Set once the track has ended.")
    picture: DataUrl


class AlertsResponse(BaseModel):
    alerts: list[AlertResponse]
