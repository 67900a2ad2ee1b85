"""Erasing entries."""

from fastapi import APIRouter

import resight
from resight.web.schemas import requests, reviews
from resight.web.schemas.catalog import EntryResponse
from resight.web.schemas.responses import ForgetResponse
from resight.web.state import AppStateDependency

router = APIRouter(prefix="/forget", tags=["Forgetting"])


@router.post("")
def forget(request: requests.ForgetRequest, state: AppStateDependency) -> ForgetResponse:
    """Erase entries permanently. The source files are not modified."""
    forgotten = resight.forget(state.gallery, **request.model_dump())
    state.drop_forgotten_data()
    return ForgetResponse(forgotten=forgotten)


@router.post("/preview")
def preview_forget(
    request: reviews.ForgetPreviewRequest, state: AppStateDependency
) -> reviews.ForgetPreviewResponse:
    """Everything that would be erased, and the other entries that may show the person."""
    preview = resight.preview_forget(state.gallery, **request.model_dump())
    return reviews.ForgetPreviewResponse(
        entries=list(map(EntryResponse.from_entry, preview.entries)),
        possible=list(map(reviews.ReviewHitResponse.from_hit, preview.possible)),
        rejected=list(map(EntryResponse.from_entry, preview.rejected)),
        reviews=[reviews.ReviewSummaryResponse(**vars(review)) for review in preview.reviews],
        uploads=list(preview.uploads),
        person=preview.person,
    )


@router.post("/confirm")
def confirm_forget(
    request: reviews.ForgetConfirmRequest, state: AppStateDependency
) -> ForgetResponse:
    """Erase the entries chosen from a preview, with the person's name and reviews."""
    forgotten = resight.confirm_forget(state.gallery, **request.model_dump())
    state.drop_forgotten_data()
    return ForgetResponse(forgotten=forgotten)
