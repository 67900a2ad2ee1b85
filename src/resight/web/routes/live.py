"""Live streams, watches and alerts."""

import base64

from fastapi import APIRouter

from resight.indexing.live_stream import StreamStatus
from resight.io.images import resize_to_fit
from resight.web.schemas import live
from resight.web.schemas.requests import ReviewId
from resight.web.schemas.responses import encode_data_url
from resight.web.state import AppStateDependency

router = APIRouter(tags=["Live"])

_FRAME_SIZE = (1280, 1280)


@router.post("/streams", status_code=201)
def add_stream(request: live.StreamRequest, state: AppStateDependency) -> live.StreamResponse:
    """Start tracking a stream into the gallery. It connects in the background."""
    url = request.url.strip()
    state.access.validate_stream_url(url)
    status = state.monitor.add_stream(url, camera=request.camera, expire=request.expire)
    return _describe_stream(status)


@router.get("/streams")
def list_streams(state: AppStateDependency) -> live.StreamsResponse:
    return live.StreamsResponse(streams=list(map(_describe_stream, state.monitor.list_streams())))


@router.delete("/streams/{stream_id}", status_code=204)
def remove_stream(stream_id: int, state: AppStateDependency) -> None:
    """Its entries stay."""
    state.monitor.remove_stream(stream_id)


@router.get("/streams/{stream_id}/frame")
def get_stream_frame(stream_id: int, state: AppStateDependency) -> live.StreamFrameResponse:
    """The newest processed frame, and its people. Boxes use `width` and `height`."""
    if not (frame := state.monitor.get_frame(stream_id)):
        return live.StreamFrameResponse()
    return live.StreamFrameResponse(
        picture=encode_data_url(resize_to_fit(frame.image, *_FRAME_SIZE)),
        width=frame.image.width,
        height=frame.image.height,
        timestamp=frame.time,
        people=[
            live.TrackedPersonResponse(**person._asdict(), review_id=person.query)
            for person in frame.people
        ],
    )


@router.post("/watches", status_code=201)
def add_watch(request: live.WatchRequest, state: AppStateDependency) -> live.WatchResponse:
    """Alert when a review's person appears on any stream."""
    review = state.monitor.add_watch(request.review_id)
    return live.WatchResponse(review_id=review.id, title=review.title)


@router.get("/watches")
def list_watches(state: AppStateDependency) -> live.WatchesResponse:
    reviews = state.monitor.list_watches()
    return live.WatchesResponse(
        watches=[live.WatchResponse(review_id=review.id, title=review.title) for review in reviews]
    )


@router.delete("/watches/{review_id}", status_code=204)
def remove_watch(review_id: ReviewId, state: AppStateDependency) -> None:
    state.monitor.remove_watch(review_id)


@router.get("/alerts")
def list_alerts(state: AppStateDependency, after_id: int = 0) -> live.AlertsResponse:
    """The last 200 alerts, oldest first."""
    alerts = []
    for alert, review in state.monitor.list_alerts(after_id):
        jpeg = base64.b64encode(alert.event.thumbnail or b"").decode()
        alerts.append(
            live.AlertResponse(
                **vars(alert.event),
                id=alert.id,
                stream_id=alert.stream_id,
                review_id=review.id,
                title=review.title,
                timestamp=alert.event.time,
                picture=f"data:image/jpeg;base64,{jpeg}",
            )
        )
    return live.AlertsResponse(alerts=alerts)


@router.delete("/alerts", status_code=204)
def clear_alerts(state: AppStateDependency) -> None:
    state.monitor.clear_alerts()


def _describe_stream(status: StreamStatus) -> live.StreamResponse:
    return live.StreamResponse(**vars(status), people=status.person_count)
