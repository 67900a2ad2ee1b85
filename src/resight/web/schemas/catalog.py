"""Request and response models for entries, sources, people and groups."""

import os
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field

from resight.gallery.catalog import DEFAULT_PAGE_SIZE
from resight.gallery.records import EntryKind, GalleryEntry, Source, SourceKind
from resight.io.stream_urls import is_url
from resight.io.uploads import is_upload_path
from resight.web.schemas.requests import BaseRequest, EntryIds, Name, SourceId, Time
from resight.web.schemas.responses import Box, Text

Limit = Annotated[int, Field(ge=1, le=500)]
Cursor = Annotated[str, Field(min_length=1, max_length=10_000)]


class WindowQuery(BaseRequest):
    camera: Name | None = None
    after: Time | None = None
    before: Time | None = None


class PageQuery(BaseRequest):
    limit: Limit = DEFAULT_PAGE_SIZE
    cursor: Cursor | None = Field(None, description="The `next_cursor` of the previous page.")


class EntriesQuery(WindowQuery, PageQuery):
    person: Name | None = None
    source_id: SourceId | None = None


class SourcesQuery(PageQuery):
    kind: SourceKind | None = None


class PeopleQuery(PageQuery):
    q: str = Field("", max_length=200, description="Part of a name, in any case and accents.")


class LookupRequest(BaseRequest):
    ids: EntryIds = Field(max_length=1000)


class RenameRequest(BaseRequest):
    person: Name
    new_name: Name | None = Field(description="An existing name merges; null removes the name.")


class MergeRequest(BaseRequest):
    ids: EntryIds
    person: Name | None = None


class SplitRequest(BaseRequest):
    ids: EntryIds = Field(description="The entries to take out of the group.")
    other_ids: EntryIds = Field(description="The rest of the group.")


class EntryResponse(BaseModel):
    id: int
    source_id: str
    source_name: Text
    path: Text | None = Field(description="Null for an upload.")
    kind: EntryKind
    box_xyxy: Box | None
    start_s: float | None
    end_s: float | None
    box_time_s: float | None
    time: str | None
    timestamp: float | None
    camera: str | None
    person: str | None

    @classmethod
    def from_entry(cls, entry: GalleryEntry, **fields: Any) -> Self:
        """Attributes of `entry` that are not fields of the model are ignored."""
        values = {name: getattr(entry, name) for name in entry.__dataclass_fields__}
        values |= _describe_path(entry.path, "source_name") | _describe_time(entry.time)
        return cls(**values, **fields)


class TrackResponse(EntryResponse):
    trajectory: list[tuple[float, int, int, int, int]] = Field(
        description="Each is [time_s, left, top, right, bottom]."
    )


class EntriesResponse(BaseModel):
    entries: list[EntryResponse]
    next_cursor: str | None = None


class TracksResponse(BaseModel):
    tracks: list[TrackResponse]


class SourceResponse(BaseModel):
    id: str
    name: Text
    path: Text | None = Field(description="Null for an upload.")
    kind: SourceKind
    entries: int
    camera: str | None
    time: str | None
    timestamp: float | None
    duration_s: float | None
    cover_id: int | None
    width: int | None = None
    height: int | None = None
    problem: Text | None = Field(description="Why it cannot be shown, or was read in part.")

    @classmethod
    def from_source(cls, source: Source) -> Self:
        values = vars(source) | _describe_path(source.path, "name") | _describe_time(source.time)
        return cls(**values, entries=source.entry_count)


class SourcesResponse(BaseModel):
    sources: list[SourceResponse]
    next_cursor: str | None


class FramePersonResponse(BaseModel):
    box_xyxy: Box
    entry_id: int | None
    person: str | None


class FramePeopleResponse(BaseModel):
    width: int
    height: int
    people: list[FramePersonResponse]


class PersonResponse(BaseModel):
    name: str
    entries: int
    cover_id: int
    first_timestamp: float | None
    last_timestamp: float | None


class PeopleResponse(BaseModel):
    people: list[PersonResponse]
    total: int
    next_cursor: str | None


class GroupResponse(BaseModel):
    ids: list[int]
    person: str | None
    is_corrected: bool
    best_view: EntryResponse
    cameras: list[Text]
    first_timestamp: float | None
    last_timestamp: float | None


class GroupsResponse(BaseModel):
    groups: list[GroupResponse]
    entries: int
    brief_count: int = Field(description="Detections in one frame only, which are in no group.")


class CorrectionResponse(BaseModel):
    entries: int


class OverviewResponse(BaseModel):
    name: Text
    entries: int
    cameras: dict[str, int]
    people_count: int
    first_timestamp: float | None
    last_timestamp: float | None
    adds_by_path: bool
    add_from: list[Text]
    largest_upload: int = Field(description="In bytes.")
    largest_video_upload: int = Field(description="In bytes, of a request to `/api/upload`.")
    can_sign_out: bool


def _describe_path(path: str, name_field: str) -> dict[str, Any]:
    name = path if is_url(path) else os.path.basename(path)
    return {name_field: name, "path": None if is_upload_path(path) else path}


def _describe_time(timestamp: float | None) -> dict[str, Any]:
    if timestamp is None:
        return {"time": None, "timestamp": None}
    time = datetime.fromtimestamp(timestamp).astimezone().isoformat(timespec="seconds")
    return {"time": time, "timestamp": timestamp}
