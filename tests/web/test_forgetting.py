"""The preview of forgetting, and what forgetting erases besides entries."""

import io
from pathlib import Path

import numpy as np
from PIL import Image
from synthetic_videos import draw_scene
from web_server import encode_image, wait_for_job

import resight
from resight.datasets.synthetic import draw_synthetic_person


def list_ids(entries):
    return sorted(entry["id"] for entry in entries)


def test_preview_offers_likely_entries_and_spares_rejected_ones(api, gallery, people_directories):
    resight.index(people_directories, gallery)
    entries = gallery.catalog.list_entries().items
    own, other = (
        sorted(entry.id for entry in entries if Path(entry.path).parent == directory)
        for directory in people_directories[1:3]
    )
    gallery.name([*own[:3], other[0]], "Zoë")
    review = gallery.reviews.create(gallery.reviews.build_query(person="Zoë"))
    gallery.reviews.set_mark(review.id, other[:1], "rejected")

    preview = api.post("/api/forget/preview", json={"person": "Zoë"}).json()
    assert (list_ids(preview["entries"]), list_ids(preview["rejected"])) == (own[:3], other[:1])
    assert preview["possible"][0]["id"] == own[3]
    assert other[0] not in list_ids(preview["possible"])
    assert list_ids(preview["reviews"]) == [review.id]
    assert len(gallery) == len(entries)

    request = {"ids": [*own, other[0]], "person": "Zoë"}
    assert api.post("/api/forget/confirm", json=request).json() == {"forgotten": 4}
    assert gallery.entry(other[0]).person is None
    assert gallery.reviews.list_recent() == []


def test_forgetting_erases_reviews_jobs_corrections_and_uploads(stored_api, stored_gallery, videos):
    api, gallery, video = stored_api, stored_gallery, (videos / "hall.mp4").read_bytes()
    wait_for_job(api, api.post("/api/upload", files={"file": ("hall.mp4", video)}))
    photo = resight.Upload("photo-of-Quillon.png", encode_image(draw_synthetic_person(1, 7)))
    review, other_review = (
        gallery.reviews.create(gallery.reviews.build_query(image))
        for image in (photo, draw_synthetic_person(4, 7))
    )
    gallery.reviews.set_mark(review.id, review.hits[0].ids, "confirmed")
    gallery.reviews.set_mark(other_review.id, other_review.hits[0].ids, "confirmed")
    gallery.groups.merge(review.hits[0].ids, "Quillon")
    crop = Image.new("RGB", (64, 128))
    files = {"file": ("crop-of-Quillon.png", encode_image(crop))}
    wait_for_job(api, api.post("/api/upload", files=files, data={"person": "Quillon"}))
    with gallery.store.begin_read() as transaction:
        ((group_key,),) = transaction.fetch_rows("SELECT group_key FROM group_links")
    traces = [b"Quillon", group_key.encode(), review.query.crops[0][700:732], video[3000:3032]]

    def read_stored_bytes():
        if "://" not in gallery.store.name:
            return b"".join(p.read_bytes() for p in Path(gallery.store.name).glob("gallery.*"))
        tables = "entries", "sources", "reviews", "jobs", "group_links", "file_chunks"
        with gallery.store.begin_read() as transaction:
            rows = [r for table in tables for r in transaction.fetch_rows(f"SELECT * FROM {table}")]
        return b"".join(v if isinstance(v, bytes) else str(v).encode() for r in rows for v in r)

    assert all(trace in read_stored_bytes() for trace in traces)
    assert resight.preview_forget(gallery, person="Quillon").uploads == ("hall.mp4",)
    assert resight.forget(gallery, person="Quillon") == 2
    assert [trace for trace in traces if trace in read_stored_bytes()] == []
    (kept,) = gallery.reviews.get(other_review.id).hits
    assert "was forgotten" in api.get(f"/api/entries/{kept.entry.id}/video").json()["detail"]

    assert api.delete(f"/api/sources/{kept.entry.source_id}").json() == {"forgotten": 1}
    assert api.get("/api/sources").json()["sources"] == api.get("/api/jobs").json() == []


def test_forgotten_person_is_blanked_in_a_neighbors_query(gallery):
    scene = resight.Upload("scene.png", encode_image(draw_scene((1, 20), (2, 220))))
    resight.index(scene, gallery, detect=True)
    left, right = gallery.catalog.list_tracks(scene.digest)
    wide_box = (left.box_xyxy[0], *right.box_xyxy[1:])
    wide, own = (
        gallery.reviews.create(gallery.reviews.build_query(scene, box_xyxy=box))
        for box in (wide_box, right.box_xyxy)
    )
    gallery.reviews.set_mark(wide.id, [left.id], "confirmed")
    preview = resight.preview_forget(gallery, ids=[right.id])
    assert [review.id for review in preview.reviews] == [own.id]
    resight.forget(gallery, ids=[right.id])
    crop = np.array(Image.open(io.BytesIO(gallery.reviews.get(wide.id).query_thumbnails[0])))
    assert np.abs(crop[:, -16:] - 128.0).mean() < 3
    resight.confirm_forget(gallery, source_id=scene.digest)
    assert gallery.reviews.list_recent() == []
