"""Browsing entries, and an entry's images and video, addressed by id and never by path."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from resight.gallery.source_media import open_source_media
from resight.web import media
from resight.web.schemas.catalog import (
    EntriesQuery,
    EntriesResponse,
    EntryResponse,
    LookupRequest,
    TrackResponse,
)
from resight.web.schemas.requests import MAX_ENTRY_ID
from resight.web.state import AppStateDependency

router = APIRouter(prefix="/entries", tags=["Entries"])

EntryId = Annotated[int, Path(ge=1, le=MAX_ENTRY_ID)]
Seconds = Annotated[float | None, Query(ge=0, le=1e9)]


@router.get("")
def list_entries(
    query: Annotated[EntriesQuery, Query()], state: AppStateDependency
) -> EntriesResponse:
    """A page of entries, newest first."""
    page = state.gallery.catalog.list_entries(**query.model_dump())
    entries = list(map(EntryResponse.from_entry, page.items))
    return EntriesResponse(entries=entries, next_cursor=page.next_cursor)


@router.post("/lookup")
def look_up_entries(request: LookupRequest, state: AppStateDependency) -> EntriesResponse:
    """The entries of `ids` that exist, in that order."""
    entries = state.gallery.catalog.get_entries(request.ids)
    return EntriesResponse(entries=list(map(EntryResponse.from_entry, entries)))


@router.get("/{entry_id}")
def get_entry(entry_id: EntryId, state: AppStateDependency) -> TrackResponse:
    return TrackResponse.from_entry(state.gallery.catalog.get_entry(entry_id))


@router.get("/{entry_id}/thumbnail", **media.declare_media_type("image/jpeg"))
def get_thumbnail(entry_id: EntryId, state: AppStateDependency) -> Response:
    return Response(state.gallery.entry(entry_id).thumbnail, media_type="image/jpeg")


@router.get("/{entry_id}/scene", **media.declare_media_type("image/jpeg"))
def get_scene(entry_id: EntryId, state: AppStateDependency) -> Response:
    """The whole image, or the video frame that the entry's box is from."""
    return media.create_jpeg_response(state.gallery.read_scene(entry_id))


@router.get("/{entry_id}/video", **media.declare_media_type("video/*"))
def get_video(entry_id: EntryId, request: Request, state: AppStateDependency) -> Response:
    """The file that a track is from, as it is. Range requests work."""
    source_id = state.gallery.catalog.get_entry(entry_id).source_id
    return media.create_video_response(request, open_source_media(state.gallery.store, source_id))


@router.get("/{entry_id}/clip", **media.declare_media_type("video/webm"))
def get_clip(
    entry_id: EntryId, state: AppStateDependency, start_s: Seconds = None, end_s: Seconds = None
) -> Response:
    """Up to a minute of a track's video, converted so that any browser plays it."""
    return Response(state.gallery.clip(entry_id, start_s, end_s), media_type="video/webm")
