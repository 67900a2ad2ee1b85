"""Request models. An unknown field is an error, so that a typo cannot widen a search."""

import os
from typing import Annotated, Any, Literal, Self

from fastapi import UploadFile
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictInt, model_validator

import resight
from resight.options import SearchOptions
from resight.type_aliases import Box

MAX_ENTRY_ID = 2**53
MAX_HIT_COUNT = 1000


def _validate_absolute_path(path: str) -> str:
    """Require an absolute path, removing the quotes that file managers add to a copied one."""
    path = os.path.expanduser(path.strip().strip("\"'") if path[0] in " \"'" else path)
    if not os.path.isabs(path):
        raise ValueError("expected an absolute path: give the whole path")
    return path


Id = Annotated[int, Field(ge=1, le=MAX_ENTRY_ID)]
EntryIds = Annotated[list[Annotated[StrictInt, Field(ge=1, le=MAX_ENTRY_ID)]], Field(min_length=1)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
SourceId = Annotated[str, Field(pattern=r"^[0-9a-f-]{1,100}$")]
ReviewId = Annotated[str, Field(pattern=r"^[0-9a-z]{1,100}$")]
Time = Annotated[str, Field(max_length=40, examples=["2026-05-31T14:30"])]
Path = Annotated[
    str, Field(max_length=4096, pattern=r"^[^\x00]+$"), AfterValidator(_validate_absolute_path)
]


def _build_search_field(name: str, **constraints: Any) -> Any:
    """Return a field with the default and description of `SearchOptions`."""
    option = SearchOptions.__dataclass_fields__[name]
    return Field(option.default, description=option.metadata["help"], **constraints)


class BaseRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ImageRequest(BaseRequest):
    image: UploadFile


class DetectRequest(ImageRequest):
    x: int | None = Field(None, description="With `y`: a point on a person, in pixels.")
    y: int | None = None


class ImagesRequest(BaseRequest):
    image: list[UploadFile] = Field(min_length=1, description="One image or more.")


class BoxRequest(BaseRequest):
    box_xyxy: str | None = Field(
        None,
        pattern=r"^-?[0-9]{1,9}(, ?-?[0-9]{1,9}){3}$",
        description="X1,Y1,X2,Y2 in pixels of the upright image; right and bottom are exclusive.",
    )

    @property
    def box(self) -> Box | None:
        if self.box_xyxy is None:
            return None
        left, top, right, bottom = map(int, self.box_xyxy.split(","))
        return left, top, right, bottom


class RegionRequest(BoxRequest, ImageRequest):
    pass


class ExplainRequest(RegionRequest):
    id: Id = Field(description="The entry to compare the image with.")


class SearchRequest(BoxRequest, ImagesRequest):
    top: int = _build_search_field("top", ge=1, le=MAX_HIT_COUNT)
    detect: bool | None = Field(
        None, description="The image is a scene with one person, or a crop. Default: inferred."
    )
    false_hit_rate: float = _build_search_field("false_hit_rate", gt=0, lt=1)
    rerank: bool = _build_search_field("rerank")
    adapt: bool = _build_search_field("adapt")
    confirmed: list[Id] = Field([], description="Entries known to be the person.")
    rejected: list[Id] = Field([], description="Entries known to be someone else.")
    camera: Name | None = _build_search_field("camera")
    person: Name | None = _build_search_field("person")
    after: Time | None = _build_search_field("after")
    before: Time | None = _build_search_field("before")


class ReportRequest(SearchRequest):
    format: Literal["html", "csv"] = "html"


class IndexRequest(BaseRequest):
    detect: bool | None = Field(
        None, description="The images are scenes, or crops. Default: decided per image."
    )
    camera: Name | None = None
    person: Name | None = None
    time: Time | None = None
    reprocess: bool = Field(False, description="Scan unchanged files again, keeping their labels.")
    restore: bool = Field(False, description="As `reprocess`, and bring forgotten people back.")


class _ModifiedTimesRequest(IndexRequest):
    modified: list[Annotated[float, Field(ge=0, le=2**35)]] = Field(
        [], description="When each file was saved, in seconds since 1970, in case it has no EXIF."
    )


class UploadRequest(_ModifiedTimesRequest):
    file: list[UploadFile] = Field(min_length=1, description="Images and videos.")

    @model_validator(mode="after")
    def _validate_modified_count(self) -> Self:
        if len(self.modified) not in (0, len(self.file)):
            raise ValueError("give modified once for each file, or not at all")
        return self


class AddUploadsRequest(_ModifiedTimesRequest, ImagesRequest):
    @model_validator(mode="after")
    def _validate_modified_count(self) -> Self:
        if len(self.modified) not in (0, len(self.image)):
            raise ValueError("give modified once for each image, or not at all")
        return self


class AddPathRequest(IndexRequest):
    path: Path = Field(description="An image, a video or a directory on the server's machine.")
    names_from_folders: bool = False
    must_exist: bool = Field(False, description="A missing path fails the request, not the job.")


class NameRequest(BaseRequest):
    ids: EntryIds
    person: Name | None = Field(description="Null removes the name.")


class ForgetRequest(BaseRequest):
    """Give exactly one."""

    ids: EntryIds | None = None
    person: Name | None = None
    path: Path | None = None
    older_than: str | None = Field(None, max_length=40, examples=["30d"])


def get_upload_name(file: UploadFile) -> str:
    """Browsers write a quote in a file's name as %22."""
    return (file.filename or "picture").replace("%22", '"')


def read_upload(file: UploadFile, modified: float | None = None) -> resight.Upload:
    return resight.Upload(get_upload_name(file), file.file.read(), modified)
