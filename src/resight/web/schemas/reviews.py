"""Request and response models for reviews and for forgetting."""

from datetime import datetime
from typing import Annotated, Literal, Self

from fastapi import UploadFile
from msgspec.structs import asdict
from pydantic import BaseModel, Field

from resight.results import Verdict
from resight.retrieval.review_ranking import Mark, Review, ReviewHit
from resight.web.schemas.catalog import EntryResponse, WindowQuery
from resight.web.schemas.requests import (
    MAX_HIT_COUNT,
    BaseRequest,
    BoxRequest,
    EntryIds,
    Id,
    Name,
    ReviewId,
    SourceId,
)
from resight.web.schemas.responses import Box, Text


class FiltersRequest(WindowQuery):
    """Only the given fields change, and null restores a default."""

    top: Annotated[int, Field(ge=1, le=MAX_HIT_COUNT)] | None = None
    rerank: bool | None = None
    false_hit_rate: Annotated[float, Field(gt=0, lt=1)] | None = None


class SubjectRequest(BoxRequest):
    """Give one of `image`, `entry_id`, `person` and `source_id`."""

    image: list[UploadFile] = Field(default_factory=list)
    entry_id: list[Id] = Field(default_factory=list)
    person: Name | None = None
    source_id: SourceId | None = None
    time_s: float = Field(0, ge=0, le=1e9)
    detect: bool | None = None


class CreateReviewRequest(SubjectRequest, FiltersRequest):
    pass


class MarkRequest(BaseRequest):
    ids: EntryIds = Field(max_length=MAX_HIT_COUNT)
    mark: Mark | None


class ExportQuery(BaseRequest):
    format: Literal["html", "csv"] = "html"
    revision: int | None = Field(None, description="Any other than the current one gives 409.")
    time_zone: str | None = Field(None, max_length=100, examples=["Europe/Oslo"])
    verdict: list[Verdict] = Field([], description="Only these hits. Default: all.")
    clips: bool = True


class ForgetPreviewRequest(BaseRequest):
    person: Name | None = None
    review_id: ReviewId | None = None
    ids: EntryIds | None = None
    source_id: SourceId | None = None


class ForgetConfirmRequest(BaseRequest):
    ids: list[Annotated[Id, Field(strict=True)]]
    person: Name | None = None
    review_id: ReviewId | None = None


class ReviewHitResponse(EntryResponse):
    ids: list[int]
    mark: Mark | None
    score: float | None
    plain_score: float | None
    verdict: Verdict | None
    reason: str | None

    @classmethod
    def from_hit(cls, hit: ReviewHit) -> Self:
        return cls.from_entry(**vars(hit))


class ReviewSummaryResponse(BaseModel):
    id: str
    title: Text
    person: str | None
    created_at: float
    updated_at: float
    confirmed_count: int
    rejected_count: int


class ReviewsResponse(BaseModel):
    reviews: list[ReviewSummaryResponse]


class QueryResponse(BaseModel):
    entry_ids: list[int]
    image_count: int
    source_id: str | None
    time_s: float | None
    box_xyxy: Box | None
    visibility: float


class FiltersResponse(BaseModel):
    camera: str | None
    after: str | None
    before: str | None
    top: int
    rerank: bool
    false_hit_rate: float


class ReviewResponse(ReviewSummaryResponse):
    revision: int
    query: QueryResponse
    filters: FiltersResponse
    found: bool | None
    threshold: float | None
    possible_threshold: float | None
    searched: int
    is_refined: bool = Field(description="Whether marks affect the scores.")
    is_stale: bool = Field(description="Whether the entries changed after it was ranked.")
    can_undo: bool
    undo_count: int
    hits: list[ReviewHitResponse]
    confirmed: list[ReviewHitResponse]
    rejected: list[ReviewHitResponse]
    warnings: list[Text]

    @classmethod
    def from_review(cls, review: Review, warnings: list[str]) -> Self:
        query, filters, values = review.query, asdict(review.filters), dict(vars(review))
        for name in ("after", "before"):
            if filters[name] is not None:
                filters[name] = datetime.fromtimestamp(filters[name]).astimezone().isoformat()
        for name in ("hits", "confirmed", "rejected"):
            values[name] = list(map(ReviewHitResponse.from_hit, values[name]))
        values["filters"] = filters
        values["query"] = QueryResponse(
            **asdict(query),
            image_count=len(review.query_thumbnails),
            source_id=None if query.time_s is None else query.contents[0],
        )
        return cls(
            **values,
            found=review.found,
            is_refined=bool(review.confirmed or review.rejected),
            can_undo=review.undo_count > 0,
            warnings=warnings,
        )


class ForgetPreviewResponse(BaseModel):
    entries: list[EntryResponse] = Field(description="Those that will be erased.")
    possible: list[ReviewHitResponse] = Field(description="Others that may show the person.")
    rejected: list[EntryResponse] = Field(description="Rejected in a review; they stay.")
    reviews: list[ReviewSummaryResponse] = Field(description="Erased with `entries`.")
    uploads: list[Text] = Field(description="Uploaded videos and scenes that are erased too.")
    person: str | None = Field(description="The name that will be removed.")
