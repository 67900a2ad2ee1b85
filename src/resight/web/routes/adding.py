"""Adding files, and the jobs that do so."""

import mmap
import os
import sys
from functools import partial
from itertools import zip_longest
from typing import Annotated, cast

from fastapi import APIRouter, File, HTTPException, UploadFile

import resight
from resight.gallery.labels import normalize_label, parse_timestamp
from resight.indexing.inputs import is_video_upload
from resight.web.middleware import MAX_UPLOAD_BYTES
from resight.web.schemas import requests, responses
from resight.web.state import AppStateDependency
from resight.web.warning_capture import collect_warnings

router = APIRouter(tags=["Adding"])

_MIN_MAPPED_BYTES = 2**20  # a larger upload is in a temporary file already


@router.post("/add")
def add_uploads(
    request: Annotated[requests.AddUploadsRequest, File()], state: AppStateDependency
) -> responses.AddResponse:
    """Add uploaded images. The gallery keeps their embeddings and thumbnails, not the files."""
    uploads = [requests.read_upload(*item) for item in zip_longest(request.image, request.modified)]
    options = request.model_dump(exclude={"image", "modified"})
    with collect_warnings() as warnings:
        indexed = resight.index(uploads, state.gallery, scanning=state.scanning, **options)
    return responses.AddResponse(**vars(indexed), warnings=warnings)


@router.post("/upload", status_code=202)
def start_upload_job(
    request: Annotated[requests.UploadRequest, File()], state: AppStateDependency
) -> responses.JobStatus:
    """Start adding uploaded images and videos. The gallery keeps each video and scene."""
    _validate_labels(request)
    uploads = [_map_upload(*item) for item in zip_longest(request.file, request.modified)]
    title = uploads[0].name + (f" and {len(uploads) - 1:,} more" if len(uploads) > 1 else "")
    options = request.model_dump(exclude={"file", "modified"})
    return state.jobs.start_job(
        title,
        partial(
            resight.index,
            uploads,
            state.gallery,
            scanning=state.scanning,
            keep_uploads=True,
            **options,
        ),
    )


@router.post("/add-path", status_code=202)
def add_path(request: requests.AddPathRequest, state: AppStateDependency) -> responses.JobStatus:
    """Start adding a video, an image or a directory of the server's machine. Searches go on."""
    state.access.validate_source_path(request.path)
    _validate_labels(request)
    if request.must_exist and not os.path.exists(request.path):
        raise resight.ResightError(f"{request.path} does not exist on the server's machine")
    return state.jobs.start_job(
        request.path,
        partial(
            resight.index,
            request.path,
            state.gallery,
            scanning=state.scanning,
            within=state.access.allowed_directories,
            **request.model_dump(exclude={"path", "must_exist"}),
        ),
    )


@router.get("/jobs")
async def list_jobs(state: AppStateDependency) -> list[responses.JobStatus]:
    """The active jobs, and the last few that have finished, oldest first."""
    return state.jobs.list_jobs()


@router.delete("/jobs", status_code=204)
def clear_jobs(state: AppStateDependency) -> None:
    """Remove the finished jobs from the list."""
    state.jobs.clear_finished()


@router.get("/jobs/{job_id}")
async def get_job(job_id: int, state: AppStateDependency) -> responses.JobStatus:
    return state.jobs.get_job(job_id)


@router.post("/jobs/{job_id}/stop")
def stop_job(job_id: int, state: AppStateDependency) -> responses.JobStatus:
    """Committed entries remain, and adding the same files again resumes."""
    return state.jobs.stop_job(job_id)


def _validate_labels(request: requests.IndexRequest) -> None:
    normalize_label(request.camera, "camera")
    normalize_label(request.person)
    parse_timestamp(request.time)


def _map_upload(file: UploadFile, modified: float | None) -> resight.Upload:
    """Memory-map a large upload, which keeps its unlinked temporary file beyond the request."""
    if (size := file.size or 0) <= _MIN_MAPPED_BYTES:
        return requests.read_upload(file, modified)
    file.file.flush()
    options = {} if sys.platform == "win32" else {"trackfd": False}
    content = mmap.mmap(file.file.fileno(), 0, access=mmap.ACCESS_READ, **options)
    upload = resight.Upload(requests.get_upload_name(file), cast("bytes", content), modified)
    if size > MAX_UPLOAD_BYTES and not is_video_upload(upload):
        raise HTTPException(413, f"{upload.name} is over {MAX_UPLOAD_BYTES >> 20} MB, and no video")
    return upload
