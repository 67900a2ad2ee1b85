"""Responses state what was skipped or left out, and errors name request fields."""

import logging
import os

from helpers import save_synthetic_crop
from web_server import build_image_upload, wait_for_job

from resight.web.warning_capture import collect_warnings


def test_add_path_reports_reason_for_each_skipped_file(api, tmp_path):
    directory = save_synthetic_crop(tmp_path / "crops/a.png", 1).parent
    (directory / os.fsdecode(b"corrupt\xff.png")).write_text("not an image")
    result = wait_for_job(api, api.post("/api/add-path", json={"path": str(directory)}))["result"]
    ((path, reason),) = result["skip_reasons"].items()
    assert (result["added"], result["skipped"], result["warnings"]) == (1, [path], [])
    assert "corrupt" in path
    assert "not a" in reason


def test_add_reports_forgotten_upload(api):
    files = build_image_upload(1)
    api.post("/api/add", files=files)
    assert api.post("/api/forget", json={"ids": [1]}).json()["forgotten"] == 1
    result = api.post("/api/add", files=files, data={"restore": True}).json()
    assert (result["added"], len(result["restored"])) == (1, 1)
    assert "forgotten" in result["warnings"][0]


def test_error_names_field_not_flag(api):
    files = build_image_upload(1) * 2
    detail = api.post("/api/search", files=files, data={"box_xyxy": "0,0,9,9"}).json()["detail"]
    assert ("box_xyxy" in detail, "--" in detail) == (True, False)


def test_warnings_of_any_module_are_collected_and_overflow_is_counted(caplog):
    log = logging.getLogger("resight.any_module")
    with collect_warnings() as warnings:
        for index in range(25):
            log.warning("warning %d", index)
    assert warnings[19:] == ["warning 19", "and 5 more warnings"]
    assert not caplog.records
