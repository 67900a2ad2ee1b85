"""The request of `/api/embed`."""

from typing import Annotated

import msgspec
from pydantic import Field

from resight.errors import ResightError
from resight.web.schemas.requests import ImagesRequest

MAX_BOX_COUNT = 1000
type _Box = tuple[float, float, float, float]


class EmbedRequest(ImagesRequest):
    boxes_xyxy: Annotated[str, Field(max_length=100 * MAX_BOX_COUNT)] | None = Field(
        None,
        description="A JSON list of [X1, Y1, X2, Y2] in pixels of one upright image.",
        examples=["[[40, 20, 120, 220], [300, 35, 370, 210]]"],
    )

    @property
    def boxes(self) -> list[_Box] | None:
        if self.boxes_xyxy is None:
            return None
        if len(self.image) > 1:
            raise ResightError(f"`boxes_xyxy` marks one image, and there are {len(self.image)}")
        try:
            boxes = msgspec.json.decode(self.boxes_xyxy, type=list[_Box])
        except ValueError as error:
            raise ResightError(
                f"`boxes_xyxy` is invalid ({error}): expected JSON such as [[40, 20, 120, 220]]"
            ) from error
        if len(boxes) > MAX_BOX_COUNT:
            raise ResightError(f"`boxes_xyxy` has {len(boxes)} boxes: the limit is {MAX_BOX_COUNT}")
        return boxes
