"""Describing the gallery."""

from fastapi import APIRouter

from resight.web.middleware import MAX_UPLOAD_BYTES, MAX_VIDEO_UPLOAD_BYTES
from resight.web.schemas import responses
from resight.web.schemas.catalog import OverviewResponse
from resight.web.state import AppStateDependency

router = APIRouter(tags=["The gallery"])


@router.get("/health")
def check_health(state: AppStateDependency) -> responses.HealthResponse:
    """Succeeds if the gallery can be read."""
    return responses.HealthResponse(entries=len(state.gallery))


@router.get("/gallery")
def get_gallery(state: AppStateDependency) -> responses.GalleryResponse:
    """The cameras and the named people, with their entries, and how files may be added."""
    gallery = state.gallery
    return responses.GalleryResponse(
        name=gallery.store.name,
        entries=len(gallery),
        cameras=gallery.cameras(),
        people=gallery.people(),
        adds_by_path=state.access.can_add_by_path,
        add_from=state.access.allowed_directories,
        largest_upload=MAX_UPLOAD_BYTES,
    )


@router.get("/overview")
def get_overview(state: AppStateDependency) -> OverviewResponse:
    """As `/gallery`, with the time range, and a count in place of the names."""
    gallery = state.gallery
    first_timestamp, last_timestamp = gallery.catalog.get_time_range()
    return OverviewResponse(
        name=gallery.store.name,
        entries=len(gallery),
        cameras=gallery.cameras(),
        people_count=gallery.catalog.count_people(),
        first_timestamp=first_timestamp,
        last_timestamp=last_timestamp,
        adds_by_path=state.access.can_add_by_path,
        add_from=state.access.allowed_directories,
        largest_upload=MAX_UPLOAD_BYTES,
        largest_video_upload=MAX_VIDEO_UPLOAD_BYTES,
        can_sign_out=state.access.token is not None,
    )
