"""Upload jobs: what they keep, stopping them, and their record."""

import threading

from synthetic_videos import SIZE, detect_on_black_background, draw_scene
from web_server import encode_image, run_server, wait_for_job, wait_until

import resight
from resight.datasets.synthetic import draw_synthetic_person
from resight.gallery import job_records
from resight.indexing import indexer


def test_uploaded_video_and_scene_can_be_shown(stored_api, stored_gallery, videos, tmp_path):
    # An MP4 `free` box, so that the file spans several chunks and is memory-mapped.
    api, padding = (
        stored_api,
        (2**21).to_bytes(4) + b"free" + bytes(range(8, 256)) + bytes(range(256)) * 8191,
    )
    video = (videos / "hall.mp4").read_bytes() + padding
    scene = encode_image(draw_scene((2, 20), (3, 220)))
    files = [("file", file) for file in (("a.mp4", video), ("b.png", scene), ("c.txt", b"text"))]
    job = wait_for_job(api, api.post("/api/upload", files=files, data={"detect": True}))
    assert (job["path"], job["state"]) == ("a.mp4 and 2 more", "done")
    assert (job["kept_entries"], job["kept_files"], job["result"]["skipped"]) == (4, 2, ["c.txt"])

    entries = api.get("/api/entries").json()["entries"]
    assert {(e["source_name"], e["kind"], e["path"]) for e in entries} == {
        ("a.mp4", "track", None),
        ("b.png", "scene", None),
    }
    assert {stored_gallery.read_scene(entry["id"]).size for entry in entries} == {SIZE}
    url = f"/api/entries/{next(e['id'] for e in entries if e['kind'] == 'track')}"
    assert api.get(f"{url}/video").content == video
    for byte_range, expected in (("1048000-1049999", video[1048000:1050000]), ("-9", video[-9:])):
        part = api.get(f"{url}/video", headers={"Range": f"bytes={byte_range}"})
        assert (part.status_code, part.content) == (206, expected)
    assert api.get(f"{url}/video", headers={"Range": "bytes=99999999-"}).status_code == 416
    assert api.get(f"{url}/clip").status_code == 200
    resight.search(draw_synthetic_person(1, 7), stored_gallery, clips=tmp_path / "clips")
    assert list((tmp_path / "clips").glob("01_a_*.mp4"))


def test_stopped_job_states_what_it_kept_also_after_a_restart(gallery, monkeypatch):
    is_blocked, is_released = threading.Event(), threading.Event()

    def detect_until_first_commit(scanning, image, min_confidence=None):
        if image.height != SIZE[1]:  # any scene but the first
            is_blocked.set()
            is_released.wait(30)
        return detect_on_black_background(scanning, image)

    monkeypatch.setattr(resight.Scanning, "detect", detect_until_first_commit)
    monkeypatch.setattr(indexer, "FILES_PER_COMMIT", 1)
    scenes = [draw_scene((n, 20), size=(SIZE[0], SIZE[1] + n)) for n in range(8)]
    files = [("file", (f"{n}.png", encode_image(scene))) for n, scene in enumerate(scenes)]
    with run_server(gallery) as api:
        running, waiting = (
            api.post("/api/upload", files=files, data={"detect": True}) for _ in range(2)
        )
        assert is_blocked.wait(30)
        wait_until(lambda: len(gallery) == 1)
        assert api.post(f"/api/jobs/{waiting.json()['id']}/stop").json()["state"] == "stopped"
        api.post(f"/api/jobs/{running.json()['id']}/stop")
        is_released.set()
        job = wait_for_job(api, running)
        assert (job["state"], job["kept_entries"], len(gallery)) == ("stopped", 1, 1)
        jobs = api.get("/api/jobs").json()
    job_records.write_job(gallery.store, 3, '{"id":3,"path":"a","state":"running","created_at":1}')
    with run_server(gallery) as api:
        *stopped, killed = api.get("/api/jobs").json()
        assert (stopped, killed["state"]) == (jobs, "interrupted")
        api.delete("/api/jobs")
    assert job_records.read_jobs(gallery.store) == []
