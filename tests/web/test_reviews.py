"""Stored reviews, and their export."""

import base64
import csv
import io
import re

import av
import pytest
from synthetic_videos import draw_scene
from web_server import build_image_upload, run_server

import resight
from resight.datasets.synthetic import draw_synthetic_person


def create_review(api, files=None, **fields):
    response = api.post("/api/reviews", files=files or {"top": (None, "50")}, data=fields)
    assert response.status_code == 201, response.text
    return response.json()


def post_step(api, review, step, **fields):
    response = api.post(f"/api/reviews/{review['id']}/{step}", json=fields)
    assert response.status_code == 200, response.text
    return response.json()


def list_ids(hits):
    return [hit["id"] for hit in hits]


def test_review_survives_a_restart_and_undoes_each_step(stored_gallery, people_directories):
    resight.index(people_directories, stored_gallery, camera="door")
    with run_server(stored_gallery) as api:
        first = create_review(api, build_image_upload(1))
        best, worst = first["hits"][0], first["hits"][-1]
        confirmed = post_step(api, first, "marks", ids=best["ids"], mark="confirmed")
        assert post_step(api, first, "marks", ids=best["ids"], mark="confirmed") == confirmed
        rejected = post_step(api, first, "marks", ids=worst["ids"], mark="rejected")
        assert worst["id"] not in list_ids(rejected["hits"])
        last = post_step(api, first, "filters", camera="yard")
        assert (last["hits"], list_ids(last["confirmed"])) == ([], [best["id"]])
        assert create_review(api, build_image_upload(2))["confirmed"] == []
    with run_server(stored_gallery) as api:
        assert api.get(f"/api/reviews/{first['id']}").json() == last
        for expected in (rejected, confirmed, first):
            undone = post_step(api, first, "undo")
            assert (undone["hits"], undone["rejected"]) == (expected["hits"], expected["rejected"])
        assert api.post(f"/api/reviews/{first['id']}/undo").status_code == 400
        assert api.delete(f"/api/reviews/{first['id']}").status_code == 204
        assert len(api.get("/api/reviews").json()["reviews"]) == 1


def test_review_starts_from_an_entry_a_name_or_a_frame(api, gallery, videos, people_directories):
    resight.index(people_directories[1], gallery, person="Zoë")
    resight.index([people_directories[2], videos / "hall.mp4"], gallery)
    named_ids = {entry.id for entry in gallery.catalog.list_entries(person="Zoë").items}
    (video,) = gallery.catalog.list_sources("video").items
    (person,) = gallery.find_people(video.id, 5)
    frame = {"source_id": video.id, "time_s": 5, "box_xyxy": ",".join(map(str, person.box_xyxy))}
    for subject in ({"entry_id": min(named_ids)}, {"person": "zoe"}, frame):
        review = create_review(api, **subject)
        assert set(list_ids(review["hits"][:5])) == {*named_ids, person.entry_id}
        assert api.get(f"/api/reviews/{review['id']}/image").content.startswith(b"\xff\xd8")
    assert review["title"] == "hall.mp4 at 0:05.0"

    post_step(api, review, "marks", ids=[min(named_ids)], mark="confirmed")
    url = f"/api/reviews/{review['id']}"
    requeried = api.post(f"{url}/query", files=build_image_upload(1)).json()
    assert (requeried["person"], list_ids(requeried["confirmed"])) == ("Zoë", [min(named_ids)])
    assert api.get(f"{url}/explain", params={"entry_id": min(named_ids)}).json()["score"] > 0
    assert api.post("/api/reviews", files=build_image_upload(1), data=frame).status_code == 400
    assert api.post("/api/reviews", data={"person": "Al"}).status_code == 404


def test_export_is_what_was_shown(api, gallery, videos, people_directories):
    options = {"camera": "<door>", "time": "2026-05-01T12:00Z"}
    resight.index([people_directories[2], videos / "hall.mp4"], gallery, **options)
    review = create_review(api, build_image_upload(1), camera="<door>")
    post_step(api, review, "marks", ids=review["hits"][0]["ids"], mark="confirmed")
    review = post_step(api, review, "marks", ids=review["hits"][-1]["ids"], mark="rejected")
    resight.index(people_directories[1], gallery, **options)
    url = f"/api/reviews/{review['id']}"
    assert api.get(url).json()["is_stale"]

    parameters = {"revision": review["revision"], "time_zone": "Asia/Tokyo"}
    text = api.get(f"{url}/export", params=parameters | {"format": "csv"}).text
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [int(row["id"]) for row in rows] == list_ids(review["hits"] + review["rejected"])
    assert [float(row["score"]) for row in rows[:-1]] == [hit["score"] for hit in review["hits"]]
    assert (rows[0]["mark"], rows[-1]["mark"]) == ("confirmed", "rejected")

    html = api.get(f"{url}/export", params=parameters).text
    assert html.count("data:image/jpeg") == 1 + len(rows)
    for statement in ("camera &lt;door&gt;", "1 confirmed, 1 rejected", "2026-05-01 21:00"):
        assert statement in html
    webm = base64.b64decode(re.findall('data:video/webm;base64,([^"]+)', html)[0])
    with av.open(io.BytesIO(webm)) as clip:
        assert clip.duration / av.time_base == pytest.approx(3, abs=0.6)
    assert api.get(f"{url}/export", params={"revision": 1}).status_code == 409
    assert api.get(f"{url}/export", params={"time_zone": "../x"}).status_code == 400


def test_marks_and_group_corrections_follow_reprocessed_entries(gallery):
    scene = draw_scene((1, 20), (2, 220))
    resight.index(scene, gallery, detect=True)
    review = gallery.reviews.create(gallery.reviews.build_query(draw_synthetic_person(1, 3)))
    best, other = review.hits
    gallery.reviews.set_mark(review.id, other.ids, "rejected")
    gallery.groups.merge([*best.ids, *other.ids])
    resight.index(scene, gallery, detect=True, reprocess=True)
    (rejected,) = gallery.reviews.set_filters(review.id).rejected
    assert rejected.entry.box_xyxy == other.entry.box_xyxy
    assert rejected.ids != other.ids
    assert [len(group.ids) for group in gallery.groups.find().groups] == [2]
