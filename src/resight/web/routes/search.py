"""Searching the gallery."""

import io
from typing import Annotated, Any

from fastapi import APIRouter, File, Response
from PIL import Image

import resight
from resight.io.images import crop_image, resize_to_fit
from resight.reports.coverage import format_coverage
from resight.reports.plots.heatmaps import draw_heat_maps
from resight.reports.records import serialize_hits
from resight.results import SearchResult
from resight.web.schemas import requests, responses
from resight.web.schemas.responses import encode_data_url
from resight.web.state import AppState, AppStateDependency
from resight.web.warning_capture import collect_warnings

router = APIRouter(tags=["Searching"])

_REPORT_MEDIA_TYPES = {"html": "text/html", "csv": "text/csv"}
_EXPLANATION_IMAGE_SIZE = (384, 512)


@router.post("/search")
def search(
    request: Annotated[requests.SearchRequest, File()], state: AppStateDependency
) -> responses.SearchResponse:
    """Rank the gallery by similarity to a person. Several images are views of one person."""
    with collect_warnings() as warnings:
        result = _run_search(request, state)
    if coverage := format_coverage(result):
        warnings.append(coverage.removesuffix("."))
    (query,) = result.queries
    return responses.SearchResponse(
        found=query.found,
        threshold=query.threshold,
        possible_threshold=query.possible_threshold,
        visibility=query.visibility,
        searched=result.searched,
        hits=[
            responses.HitResponse(id=hit.id, ids=list(hit.ids), **record)
            for hit, record in zip(result, serialize_hits(result), strict=True)
        ],
        videos=[responses.VideoResponse(**vars(video)) for video in result.scanned],
        warnings=warnings,
    )


@router.post(
    "/report",
    response_class=Response,
    responses={200: {"content": {kind: {} for kind in _REPORT_MEDIA_TYPES.values()}}},
)
def export_report(
    request: Annotated[requests.ReportRequest, File()], state: AppStateDependency
) -> Response:
    """The same search, as a self-contained HTML page or as CSV."""
    file = io.BytesIO()
    with collect_warnings():  # the search route has already returned them
        _run_search(request, state, **{request.format: file})
    headers = {"Content-Disposition": f'attachment; filename="resight-report.{request.format}"'}
    return Response(
        file.getvalue(), headers=headers, media_type=_REPORT_MEDIA_TYPES[request.format]
    )


@router.post("/explain")
def explain(
    request: Annotated[requests.ExplainRequest, File()], state: AppStateDependency
) -> responses.ExplainResponse:
    """An image and an entry, with heat maps of the regions that make their score."""
    query = requests.read_upload(request.image).picture()
    return explain_pair(crop_image(query, request.box) if request.box else query, request.id, state)


def explain_pair(query: Image.Image, entry_id: int, state: AppState) -> responses.ExplainResponse:
    match = state.gallery.picture(entry_id)
    explanation = resight.explain(query, match, model=state.gallery.model)
    query, match = (
        resize_to_fit(query, *_EXPLANATION_IMAGE_SIZE),
        resize_to_fit(match, *_EXPLANATION_IMAGE_SIZE),
    )
    query_heat, match_heat = draw_heat_maps(query, match, explanation)
    return responses.ExplainResponse(
        score=explanation.score,
        query=encode_data_url(query),
        match=encode_data_url(match),
        query_heat=encode_data_url(query_heat),
        match_heat=encode_data_url(match_heat),
    )


def _run_search(request: requests.SearchRequest, state: AppState, **report: Any) -> SearchResult:
    return resight.search(
        [requests.read_upload(file) for file in request.image],
        state.gallery,
        box_xyxy=request.box,
        scanning=state.scanning,
        **request.model_dump(exclude={"image", "box_xyxy", "format"}),
        **report,
    )
