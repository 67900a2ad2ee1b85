"""Uploads, indexing jobs and live streams."""

import time

from browser_page import parametrize_modes
from helpers import save_synthetic_crop
from stream_servers import PASSWORD, HttpStreamServer, write_clip
from synthetic_videos import detect_on_black_background, draw_scene
from web_server import run_server

import resight


@parametrize_modes()
def test_stopped_job_reports_what_it_kept_after_restart(page, gallery, tmp_path, monkeypatch):
    def detect_slowly(*arguments, **options):
        time.sleep(0.5)
        return detect_on_black_background(*arguments, **options)

    monkeypatch.setattr(resight.Scanning, "detect", detect_slowly)
    paths = [tmp_path / f"{index}.png" for index in range(60)]
    for index, path in enumerate(paths):
        draw_scene((1, 5 * index)).save(path)
    with run_server(gallery) as client:
        page.open_url(client)
        page.activate_button("Add files")
        page.choose_files(*paths)
        page.activate_button("Add")
        page.wait_for_text(".job", "% of")
        page.activate_button("Stop", "[aria-label=Job]")
        page.wait_for_text(".job", "Stopped")
        assert len(gallery) < len(paths)
        page.wait_for_text(".job", f"Stopped. Kept {len(gallery)} sighting")
    with run_server(gallery) as client:
        page.open_url(client, "#/sources")
        page.wait_for_text("#jobs", f"Stopped. Kept {len(gallery)} sighting")
        page.activate_button("Clear finished")
        page.wait_for_text("#jobs", "No jobs")


@parametrize_modes()
def test_labels_apply_to_one_add_and_wrong_path_keeps_dialog(page, api, tmp_path):
    first, second = (save_synthetic_crop(tmp_path / f"{n}.png", n) for n in (1, 2))
    page.open_url(api)
    page.activate_button("Add files")
    page.fill_field("[name=camera]", "door")
    page.fill_field("[name=path]", str(tmp_path / "missing"))
    page.activate_button("Add")
    page.wait_for_text(".dialog-error", "missing")
    page.fill_field("[name=path]", str(first))
    page.activate_button("Add")
    page.wait_for_text(".job", "Added 1 sighting")

    page.activate_button("Add files")
    page.choose_files(second)
    page.activate_button("Add")
    page.wait_for_text("#gallery-summary", "2 sightings")
    assert api.get("/api/overview").json()["cameras"] == {"door": 1}
    page.wait_for_count(".job", 1)


@parametrize_modes()
def test_reload_during_upload_prompts_and_counts_unsent_files(page, api, tmp_path):
    page.open_url(api)
    page.run_script("XMLHttpRequest.prototype.send = () => {}")  # a stalled connection
    page.activate_button("Add files")
    page.choose_files(*(save_synthetic_crop(tmp_path / f"{n}.png", n) for n in range(3)))
    page.activate_button("Add")
    page.wait_for_text("#upload", "Uploading 3 files")
    # WebDriver accepts the browser's own prompt, so check that the page requests one.
    assert page.run_script("return !dispatchEvent(new Event('beforeunload', {cancelable: true}))")
    page.reload_page()
    page.wait_for_text("#upload", "3 of 3 files did not reach the server")
    page.activate_button("Dismiss")
    page.wait_for_count("#upload", 0)


@parametrize_modes()
def test_stream_shows_boxes_and_alerts_for_watched_person(page, server, entry_ids, tmp_path):
    frames = [draw_scene((1, 100 + 4 * index)) for index in range(40)]
    with HttpStreamServer(write_clip(tmp_path / "clip.mp4", frames, 10)) as camera:
        page.open_url(server, "#/browse")
        page.activate_button("More like this", f"[data-id='{entry_ids['hall.mp4'][1]}']")
        page.activate_button("Watch live")
        page.find_element("button", "Stop watching")
        page.activate_button("Live")
        page.activate_button("Add a stream")
        page.fill_field("[name=url]", camera.get_url("gate"))
        page.fill_field("[name=camera]", "gate")
        page.activate_button("Add")
        page.wait_for_count(".stream .overlay", 1)
        page.wait_for_text("#alerts li", "gate")
        assert PASSWORD not in page.run_script("return document.body.innerHTML")
        page.activate_element("#watches :checked")
        page.wait_until(lambda: not server.get("/api/watches").json()["watches"])
        page.activate_button("Remove gate")
        page.wait_for_text("main", "No streams")
