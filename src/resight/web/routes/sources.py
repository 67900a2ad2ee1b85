"""The gallery's videos, images and stream segments."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

import resight
from resight.errors import ResightError
from resight.gallery.source_media import MAX_CLIP_DURATION_S, open_source_media
from resight.retrieval.frame_people import list_frame_people
from resight.web import media
from resight.web.schemas import catalog
from resight.web.schemas.requests import SourceId
from resight.web.schemas.responses import ForgetResponse
from resight.web.state import AppStateDependency

router = APIRouter(prefix="/sources", tags=["Sources"])

Seconds = Annotated[float, Query(ge=0, le=1e9)]


@router.get("")
def list_sources(
    query: Annotated[catalog.SourcesQuery, Query()], state: AppStateDependency
) -> catalog.SourcesResponse:
    page = state.gallery.catalog.list_sources(**query.model_dump())
    sources = list(map(catalog.SourceResponse.from_source, page.items))
    return catalog.SourcesResponse(sources=sources, next_cursor=page.next_cursor)


@router.get("/{source_id}")
def get_source(source_id: SourceId, state: AppStateDependency) -> catalog.SourceResponse:
    """A source, with the size of its frames."""
    response = catalog.SourceResponse.from_source(state.gallery.catalog.get_source(source_id))
    try:
        response.width, response.height = state.gallery.read_frame(source_id).size
    except ResightError as error:
        response.problem = str(error)
    return response


@router.delete("/{source_id}")
def remove_source(source_id: SourceId, state: AppStateDependency) -> ForgetResponse:
    """Erase a source's entries permanently. A file that was added by path is not modified."""
    forgotten = resight.confirm_forget(state.gallery, source_id=source_id)
    state.drop_forgotten_data()
    return ForgetResponse(forgotten=forgotten)


@router.get("/{source_id}/video", **media.declare_media_type("video/*"))
def get_source_video(source_id: SourceId, request: Request, state: AppStateDependency) -> Response:
    return media.create_video_response(request, open_source_media(state.gallery.store, source_id))


@router.get("/{source_id}/clip", **media.declare_media_type("video/webm"))
def get_source_clip(
    source_id: SourceId,
    state: AppStateDependency,
    start_s: Seconds = 0,
    end_s: Annotated[float | None, Query(ge=0, le=1e9)] = None,
) -> Response:
    """Up to a minute of the video, converted so that any browser plays it."""
    end_s = start_s + MAX_CLIP_DURATION_S if end_s is None else end_s
    clip = open_source_media(state.gallery.store, source_id).extract_clip(start_s, end_s)
    return Response(clip, media_type="video/webm")


@router.get("/{source_id}/frame", **media.declare_media_type("image/jpeg"))
def get_frame(source_id: SourceId, state: AppStateDependency, time_s: Seconds = 0) -> Response:
    return media.create_jpeg_response(state.gallery.read_frame(source_id, time_s))


@router.get("/{source_id}/tracks")
def list_tracks(
    source_id: SourceId, state: AppStateDependency, start_s: Seconds = 0, end_s: Seconds = 1e9
) -> catalog.TracksResponse:
    """The entries that overlap an interval, with their boxes over time."""
    tracks = state.gallery.catalog.list_tracks(source_id, start_s, end_s)
    return catalog.TracksResponse(tracks=list(map(catalog.TrackResponse.from_entry, tracks)))


@router.get("/{source_id}/people")
def find_frame_people(
    source_id: SourceId, state: AppStateDependency, time_s: Seconds = 0
) -> catalog.FramePeopleResponse:
    """The people in a frame: the stored ones, and those that the detector finds now."""
    frame = state.gallery.read_frame(source_id, time_s)
    tracks = state.gallery.catalog.list_tracks(source_id, time_s, time_s)
    people = list_frame_people(frame, time_s, tracks, state.scanning)
    return catalog.FramePeopleResponse(
        width=frame.width,
        height=frame.height,
        people=[catalog.FramePersonResponse(**vars(person)) for person in people],
    )
