"""Stored searches for one person each."""

import io
from typing import Annotated

from fastapi import APIRouter, File, HTTPException, Query, Response
from PIL import Image

from resight.api.reviews import Reviews
from resight.gallery.entries import EntryNotFoundError
from resight.gallery.review_records import ReviewQuery
from resight.retrieval.review_ranking import Review
from resight.web import media
from resight.web.routes.search import explain_pair
from resight.web.schemas import reviews
from resight.web.schemas.requests import MAX_ENTRY_ID, ReviewId, read_upload
from resight.web.schemas.responses import ExplainResponse
from resight.web.schemas.reviews import ReviewResponse
from resight.web.state import AppState, AppStateDependency
from resight.web.warning_capture import collect_warnings

router = APIRouter(prefix="/reviews", tags=["Reviews"])

_EXPORT_MEDIA_TYPES = {"html": "text/html", "csv": "text/csv"}


@router.post("", status_code=201)
def create_review(
    request: Annotated[reviews.CreateReviewRequest, File()], state: AppStateDependency
) -> ReviewResponse:
    """Search by images, by entries, by a name or by a box in a source, and store the result."""
    filters = request.model_dump(include=set(reviews.FiltersRequest.model_fields))
    query, warnings = _build_query(request, state)
    return _describe_review(Reviews(state.gallery).create(query, **filters), warnings)


@router.get("")
def list_reviews(state: AppStateDependency) -> reviews.ReviewsResponse:
    """The 200 most recently changed reviews."""
    summaries = Reviews(state.gallery).list_recent()
    return reviews.ReviewsResponse(
        reviews=[reviews.ReviewSummaryResponse(**vars(summary)) for summary in summaries]
    )


@router.get("/{review_id}")
def get_review(review_id: ReviewId, state: AppStateDependency) -> ReviewResponse:
    """The review as it was last ranked."""
    return _describe_review(Reviews(state.gallery).get(review_id))


@router.delete("/{review_id}", status_code=204)
def delete_review(review_id: ReviewId, state: AppStateDependency) -> None:
    Reviews(state.gallery).delete(review_id)


@router.get("/{review_id}/image", **media.declare_media_type("image/jpeg"))
def get_query_image(
    review_id: ReviewId, state: AppStateDependency, index: Annotated[int, Query(ge=0)] = 0
) -> Response:
    return Response(_read_query_thumbnail(review_id, index, state), media_type="image/jpeg")


@router.post("/{review_id}/marks")
def set_mark(
    review_id: ReviewId, request: reviews.MarkRequest, state: AppStateDependency
) -> ReviewResponse:
    """Confirm or reject a hit, or remove its mark. A repeated request changes nothing."""
    return _describe_review(Reviews(state.gallery).set_mark(review_id, request.ids, request.mark))


@router.post("/{review_id}/filters")
def set_filters(
    review_id: ReviewId, request: reviews.FiltersRequest, state: AppStateDependency
) -> ReviewResponse:
    """Change the given filters, and rank again."""
    filters = request.model_dump(exclude_unset=True)
    return _describe_review(Reviews(state.gallery).set_filters(review_id, **filters))


@router.post("/{review_id}/query")
def set_query(
    review_id: ReviewId,
    request: Annotated[reviews.SubjectRequest, File()],
    state: AppStateDependency,
) -> ReviewResponse:
    """Give another image or box of the same person. The marks stay."""
    query, warnings = _build_query(request, state)
    return _describe_review(Reviews(state.gallery).set_query(review_id, query), warnings)


@router.post("/{review_id}/undo")
def undo_step(review_id: ReviewId, state: AppStateDependency) -> ReviewResponse:
    return _describe_review(Reviews(state.gallery).undo(review_id))


@router.get("/{review_id}/export", **media.declare_media_type(*_EXPORT_MEDIA_TYPES.values()))
def export_review(
    review_id: ReviewId, query: Annotated[reviews.ExportQuery, Query()], state: AppStateDependency
) -> Response:
    """The stored hits, filters, marks and clips, in one file."""
    review, file = Reviews(state.gallery).get(review_id), io.BytesIO()
    if query.revision not in (None, review.revision):
        raise HTTPException(409, "the review has changed elsewhere: load it again")
    Reviews(state.gallery).export(
        review,
        file,
        query.format,
        verdicts=query.verdict or None,
        time_zone=query.time_zone,
        clips=query.clips,
    )
    headers = {"Content-Disposition": f'attachment; filename="resight-review.{query.format}"'}
    return Response(file.getvalue(), headers=headers, media_type=_EXPORT_MEDIA_TYPES[query.format])


@router.get("/{review_id}/explain")
def explain_hit(
    review_id: ReviewId,
    entry_id: Annotated[int, Query(ge=1, le=MAX_ENTRY_ID)],
    state: AppStateDependency,
) -> ExplainResponse:
    """The first query image and an entry, with heat maps. The score is that of the pair alone."""
    query = Image.open(io.BytesIO(_read_query_thumbnail(review_id, 0, state)))
    return explain_pair(query, entry_id, state)


def _build_query(request: reviews.SubjectRequest, state: AppState) -> tuple[ReviewQuery, list[str]]:
    with collect_warnings() as warnings:
        query = Reviews(state.gallery).build_query(
            [read_upload(file) for file in request.image] or None,
            entry_ids=request.entry_id,
            person=request.person,
            source_id=request.source_id,
            time_s=request.time_s,
            box_xyxy=request.box,
            detect=request.detect,
            scanning=state.scanning,
        )
    return query, warnings


def _describe_review(review: Review, warnings: list[str] | None = None) -> ReviewResponse:
    problems = [
        f"{video.path.rpartition('/')[2]} was searched in part, because {video.problem}"
        for video in review.scanned
        if video.problem
    ]
    return ReviewResponse.from_review(review, [*(warnings or ()), *problems])


def _read_query_thumbnail(review_id: str, index: int, state: AppState) -> bytes:
    thumbnails = Reviews(state.gallery).get(review_id).query_thumbnails
    if index >= len(thumbnails):
        raise EntryNotFoundError(f"the review has no query image {index}")
    return thumbnails[index]
