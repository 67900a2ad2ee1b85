import base64
import csv
import io
import os
import threading

import numpy as np
import pytest
from helpers import save_synthetic_crop
from PIL import Image
from synthetic_videos import PERSON_TOP, detect_on_black_background, draw_scene
from web_server import build_image_upload, encode_image, wait_for_job

import resight
from resight.datasets.synthetic import draw_synthetic_person


def search_identity(api, identity, **fields):
    response = api.post("/api/search", files=build_image_upload(identity), data=fields)
    assert response.status_code == 200, response.text
    return response.json()


def decode_data_url(data_url):
    return Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2])))


def test_search_matches_python_api(api, populated_gallery):
    result, expected = (
        search_identity(api, 3, top=6),
        resight.search(draw_synthetic_person(3, 7), populated_gallery, top=6),
    )
    assert [(hit["id"], hit["path"], hit["match"]) for hit in result["hits"]] == [
        (hit.id, hit.path, hit.match) for hit in expected
    ]
    scores = [hit["score"] for hit in result["hits"]]
    assert scores == pytest.approx([hit.score for hit in expected], abs=0.01)
    assert result["threshold"] == pytest.approx(expected.queries[0].threshold, abs=0.01)
    assert api.get(f"/api/entries/{expected[0].id}/thumbnail").content == expected[0].thumbnail


def test_empty_gallery_is_healthy_and_has_no_match(api):
    assert api.get("/api/health").json() == {"status": "ok", "entries": 0}
    assert (search_identity(api, 3)["found"], search_identity(api, 3)["hits"]) == (False, [])


def test_filters_restrict_search(api, populated_gallery):
    assert {hit["camera"] for hit in search_identity(api, 3, camera="yard")["hits"]} == {"yard"}
    assert search_identity(api, 3, before="2026-05-02")["searched"] == 20
    assert search_identity(api, 3, after="2026-06-01T00:00:00.000Z")["searched"] == 0
    assert api.get("/api/gallery").json()["cameras"] == {"door": 20, "yard": 20}


def test_box_coordinates_follow_exif_orientation(api, populated_gallery):
    exif = Image.Exif()
    exif[0x0112] = 6
    rotated = draw_scene((8, 20), (3, 300)).rotate(90, expand=True)
    files = {"image": ("phone.JPG", encode_image(rotated, "JPEG", exif=exif, quality=95))}
    preview = api.post("/api/preview", files=files).json()
    assert (preview["width"], preview["height"], preview["is_scene"]) == (480, 240, True)
    boxes = api.post("/api/detect", files=files).json()["boxes_xyxy"]
    assert boxes[1] == pytest.approx([300, PERSON_TOP, 396, PERSON_TOP + 192], abs=3)
    result = api.post("/api/search", files=files, data={"box_xyxy": ",".join(map(str, boxes[1]))})
    assert "person_03" in result.json()["hits"][0]["path"]


def test_embed_matches_model_embeddings(api, model):
    embeddings = api.post("/api/embed", files=build_image_upload(1) + build_image_upload(2)).json()[
        "embeddings"
    ]
    assert np.allclose(
        embeddings,
        model.embed([draw_synthetic_person(1, 7), draw_synthetic_person(2, 7)]),
        atol=1e-5,
    )


def test_segment_returns_crop_mask_and_box_in_image_coordinates(api):
    files, box = (
        {"image": encode_image(draw_scene((3, 300)))},
        (300, PERSON_TOP, 396, PERSON_TOP + 192),
    )
    response = api.post(
        "/api/segment", files=files, data={"box_xyxy": ",".join(map(str, box))}
    ).json()
    (expected,) = resight.segment(draw_synthetic_person(3, 0), device="cpu")
    assert np.array_equal(decode_data_url(response["mask"]), expected.mask)
    assert response["box_xyxy"] == np.add(expected.box_xyxy, box[:2] * 2).tolist()


def test_explain_returns_score_and_heat_maps(api, populated_gallery):
    top_hit = search_identity(api, 3, adapt=False)["hits"][0]
    explanation = api.post(
        "/api/explain", files=build_image_upload(3), data={"id": top_hit["id"]}
    ).json()
    assert explanation["score"] == pytest.approx(top_hit["score"], abs=0.02)
    assert (
        decode_data_url(explanation["match_heat"]).size
        == decode_data_url(explanation["query"]).size
        == (96, 192)
    )


def test_report_includes_feedback(api, populated_gallery):
    positive, negative, *_ = search_identity(api, 3)["hits"]
    api.post("/api/name", json={"ids": positive["ids"], "person": "=1+1 <b>"})
    feedback = {"confirmed": positive["id"], "rejected": negative["id"]}
    page = api.post("/api/report", files=build_image_upload(3, name="<i>.png"), data=feedback).text
    assert all(text in page for text in ("&lt;i&gt;.png", "=1+1 &lt;b&gt;", ">confirmed<"))
    assert negative["path"] not in page
    csv_text = api.post(
        "/api/report", files=build_image_upload(3), data=feedback | {"format": "csv"}
    ).text
    confirmed = [row for row in csv.DictReader(io.StringIO(csv_text)) if row["confirmed"] == "True"]
    assert [(row["path"], row["person"]) for row in confirmed] == [(positive["path"], "'=1+1 <b>")]


def test_same_name_uploads_are_kept_and_corrupt_upload_is_reported(api, tmp_path):
    files = (
        build_image_upload(1, name="../../a.png")
        + build_image_upload(2, name="a.png")
        + [("image", ("b.png", b"?"))]
    )
    added = api.post("/api/add", files=files, data={"person": "Zoë", "modified": [1e9] * 3}).json()
    assert (added["added"], [os.path.basename(path) for path in added["skipped"]]) == (2, ["b.png"])
    assert api.post("/api/add", files=files[:2]).json()["unchanged"] == 2
    assert not os.path.exists(search_identity(api, 1, before="2002-01-01")["hits"][0]["path"])
    assert api.post("/api/forget", json={"person": "Zoë"}).json() == {"forgotten": 2}
    assert b"a.png" not in b"".join(file.read_bytes() for file in tmp_path.glob("gallery/gallery*"))


def test_scene_upload_is_detected_unless_forced(api):
    files = {"image": ("street.png", encode_image(draw_scene((1, 20), (2, 300))))}
    assert "street.png shows 2 people" in api.post("/api/search", files=files).text
    assert api.post("/api/add", files=files, data={"detect": False}).json()["total"] == 1
    unchanged = api.post("/api/add", files=files, data={"detect": True}).json()
    assert (unchanged["total"], len(unchanged["outdated"])) == (1, 1)
    assert "`reprocess`" in unchanged["warnings"][0]
    options = {"reprocess": True}
    with_detection = api.post("/api/add", files=files, data=options).json()
    assert (with_detection["total"], with_detection["warnings"]) == (2, [])


def test_non_utf8_filename_is_escaped(api, tmp_path):
    save_synthetic_crop(tmp_path / "crops" / os.fsdecode(b"caf\xe9.png"), 3)
    job = wait_for_job(api, api.post("/api/add-path", json={"path": f'"{tmp_path / "crops"}"'}))
    assert job["result"]["added"] == 1
    assert search_identity(api, 3)["hits"][0]["path"].endswith("caf\\udce9.png")


def test_search_runs_during_job_and_job_can_be_stopped(api, populated_gallery, videos, monkeypatch):
    detector_entered, detector_released = threading.Event(), threading.Event()

    def detect_blocking(*args):
        detector_entered.set()
        detector_released.wait(30)
        return detect_on_black_background(*args)

    monkeypatch.setattr(resight.Scanning, "detect", detect_blocking)
    job_response = api.post("/api/add-path", json={"path": str(videos)})
    assert detector_entered.wait(30)
    assert search_identity(api, 3)["searched"] == 40
    assert api.post(f"/api/jobs/{job_response.json()['id']}/stop").json()["state"] == "running"
    detector_released.set()
    assert wait_for_job(api, job_response)["state"] == "stopped"
    job = wait_for_job(api, api.post("/api/add-path", json={"path": str(videos)}))
    assert (job["state"], job["done"], job["result"]["total"]) == ("done", 2, 44)


def test_video_supports_range_requests(api, gallery, videos):
    resight.index(videos / "hall.mp4", gallery)
    result = search_identity(api, 1)
    assert result["videos"] == [{"path": str(videos / "hall.mp4"), "seconds": 8, "problem": None}]
    partial_response = api.get(
        f"/api/entries/{result['hits'][0]['id']}/video", headers={"Range": "bytes=5-9"}
    )
    assert (partial_response.status_code, partial_response.content) == (
        206,
        (videos / "hall.mp4").read_bytes()[5:10],
    )


def test_invalid_requests_return_status_and_cause(api, populated_gallery, videos, tmp_path):
    def post_search(files=None, **fields):
        return api.post("/api/search", files=files or build_image_upload(1), data=fields)

    for response, status, expected_detail in [
        (post_search({"image": ("notes.png", b"text")}), 400, "notes.png: it is empty, corrupt"),
        (
            post_search({"image": ("a.png", build_image_upload(1)[0][1][1][:900])}),
            400,
            "a.png: image file is tr",
        ),
        (post_search({"image": ("clip.MP4", b"")}), 400, "clip.MP4: it is empty"),
        (post_search({"image": ("clip", (videos / "hall.mp4").read_bytes())}), 400, "by its path"),
        (post_search(box_xyxy="0,0,500,500"), 400, "outside the image"),
        (post_search(after="0001-01-01"), 400, "is not a time"),
        (post_search(camrea="door"), 422, "camrea"),
        (post_search(confirmed=999), 404, "no entry 999"),
        (post_search(confirmed=1, rejected=1), 400, "both confirmed and rejected"),
        (api.get("/api/entries/1/video"), 404, "not a video"),
        (api.post("/api/forget", json={}), 400, "give one of"),
        (api.post("/api/forget", json={"ids": [True]}), 422, "ids.0"),
        (api.post("/api/add-path", json={"path": "videos"}), 422, "whole path"),
    ]:
        assert (response.status_code, expected_detail in response.json()["detail"]) == (
            status,
            True,
        ), response.text
    request = {"path": str(tmp_path / "absent")}
    response = api.post("/api/add-path", json=request | {"must_exist": True})
    assert (response.status_code, "does not exist" in response.text) == (400, True)
    job = wait_for_job(api, api.post("/api/add-path", json=request))
    assert (job["state"], "does not exist" in job["error"]) == ("failed", True)
    assert len(populated_gallery) == 40
