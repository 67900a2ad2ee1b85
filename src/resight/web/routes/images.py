"""Stateless operations on an uploaded image."""

from typing import Annotated

from fastapi import APIRouter, File
from PIL import Image

import resight
from resight.detection.scenes import is_scene_image
from resight.io.images import crop_image, resize_image, resize_to_fit
from resight.retrieval.frame_people import select_person_at
from resight.web.schemas import requests, responses
from resight.web.schemas.embed import EmbedRequest
from resight.web.schemas.responses import encode_data_url
from resight.web.state import AppStateDependency
from resight.web.warning_capture import collect_warnings

router = APIRouter(tags=["Images"])

_PREVIEW_SIZE = (1280, 1280)


@router.post("/embed")
def embed(
    request: Annotated[EmbedRequest, File()], state: AppStateDependency
) -> responses.EmbedResponse:
    """Turn person crops, or boxes in one frame, into embeddings with the gallery's model."""
    model = state.gallery.model
    if (boxes := request.boxes) is not None:
        frame = requests.read_upload(request.image[0]).picture()
        return responses.EmbedResponse(embeddings=model.embed(frame, boxes_xyxy=boxes).tolist())
    # Resized one by one, so that a batch does not hold dozens of full-size images.
    crops = (
        resize_image(requests.read_upload(file).picture(reduced=True), *model.input_size)
        for file in request.image
    )
    return responses.EmbedResponse(embeddings=model.embed(crops).tolist())


@router.post("/segment")
def segment(
    request: Annotated[requests.RegionRequest, File()], state: AppStateDependency
) -> responses.SegmentResponse:
    """The mask of the visible body in an image, or in a box of it."""
    image = requests.read_upload(request.image).picture()
    box = request.box or (0, 0, *image.size)
    with collect_warnings():  # the response reports an empty mask
        (result,) = resight.segment(crop_image(image, box), model=state.segmenter)
    (x1, y1, x2, y2), (left, top) = result.box_xyxy, box[:2]
    return responses.SegmentResponse(
        mask=encode_data_url(Image.fromarray(result.mask), "png"),
        box_xyxy=None if result.empty else (left + x1, top + y1, left + x2, top + y2),
    )


@router.post("/detect")
def detect(
    request: Annotated[requests.DetectRequest, File()], state: AppStateDependency
) -> responses.DetectResponse:
    """The people in an image of any size, from left to right, and the one at a point."""
    image = requests.read_upload(request.image).picture()
    boxes = [detection.box_xyxy for detection in state.scanning.detect(image)]
    response = responses.DetectResponse(boxes_xyxy=list(boxes), selected_xyxy=None)
    if request.x is not None and request.y is not None:
        response.selected_xyxy = select_person_at(
            image, boxes, request.x, request.y, state.scanning
        )
    return response


@router.post("/preview")
def preview(request: Annotated[requests.ImageRequest, File()]) -> responses.PreviewResponse:
    """The image as resight reads it, in a format that browsers show. Boxes use its size."""
    image = requests.read_upload(request.image).picture()
    return responses.PreviewResponse(
        width=image.width,
        height=image.height,
        is_scene=is_scene_image(image),
        picture=encode_data_url(resize_to_fit(image, *_PREVIEW_SIZE)),
    )
