"""Starting without a photo, and seeing a hit in its scene."""

import pytest
from browser_page import TIME_ZONE, parametrize_modes
from selenium.webdriver import Keys

# On a busy machine, the video would otherwise end before the test pauses it.
SLOW_DOWN_PLAYBACK = "addEventListener('play', (event) => event.target.playbackRate = 0.2, true)"
GET_TRACK_BOX = """
const [video, box] = ["video", ".track-box"].map((selector) => document.querySelector(selector));
return box && video.videoWidth && !video.seeking &&
  [video.currentTime, 4.8 * parseFloat(box.style.left)];"""


@parametrize_modes()
def test_browse_filters_and_more_like_this(page, server, entry_ids):
    page.open_url(server)
    page.activate_button("Browse")
    page.wait_for_count(".card", 11)
    page.select_option("[name=camera]", "door")
    page.wait_for_count(".card", 5)
    page.activate_button("Clear filters")
    page.fill_field("[name=afterDate]", "05022026")
    page.wait_for_count(".card", 6)
    page.fill_field("[name=beforeDate]", "05012026")
    page.wait_for_text(".filters", "From must be earlier than Until")
    page.fill_field("[name=beforeDate]", "05022026")  # a date alone includes the whole day
    page.wait_for_count(".card", 2)
    page.wait_for_text(".card", "12:00:00")

    page.activate_button("More like this", f"[data-id='{entry_ids['scene.png'][1]}']")
    page.wait_for_results()
    assert {entry_ids["hall.mp4"][1], entry_ids["old.avi"][1]} <= set(page.get_ids(".hit")[:3])


@parametrize_modes("chromium-mouse")
@pytest.mark.parametrize("name", ["hall.mp4", pytest.param("old.avi", marks=pytest.mark.slow)])
def test_player_draws_moving_box_and_searches_paused_frame(page, server, entry_ids, name):
    """Browsers cannot decode old.avi, so it is transcoded."""
    page.open_url(server, "#/browse")
    page.run_script(SLOW_DOWN_PLAYBACK)
    page.activate_button(f"Play {name}", f"[data-id='{entry_ids[name][1]}']")
    samples = {}

    def sample_box():
        samples.update([sample] if (sample := page.run_script(GET_TRACK_BOX)) else [])
        return samples and max(samples) - min(samples) > 0.4

    page.wait_until(sample_box)
    assert 3 < min(samples) < 7  # the person appears at 4 s
    for time_s, left in samples.items():
        assert left == pytest.approx(40 * time_s, abs=15)

    page.activate_button("Pause")
    page.move_focus_to(page.find_element("[type=range]"))
    page.press_keys(Keys.HOME)
    page.wait_for_script("document.querySelector('video').currentTime < 0.2")
    page.select_person(0, 1)
    assert set(page.wait_for_results()[:2]) == {entry_ids["hall.mp4"][0], entry_ids["old.avi"][0]}


@parametrize_modes()
def test_timeline_has_one_clock_and_opens_scene(page, server, entry_ids):
    review = server.post("/api/reviews", data={"entry_id": entry_ids["hall.mp4"][1]}).json()
    for entry_id in (entry_ids[name][1] for name in ("scene.png", "hall.mp4", "old.avi")):
        mark = {"ids": [entry_id], "mark": "confirmed"}
        server.post(f"/api/reviews/{review['id']}/marks", json=mark).raise_for_status()
    page.open_url(server, f"#/search/{review['id']}")
    page.wait_for_text("#timeline", TIME_ZONE)
    cameras = page.get_texts("#timeline h3")
    assert [camera for camera in cameras if camera != "door"] == ["yard", "hall", "attic"]
    assert len(page.get_texts(".axis-labels")) == 1
    assert page.get_texts(".axis-labels span")[-1].startswith("May 3, 2026 12:")
    page.find_element(".timeline button[aria-label*='attic · May 3, 2026 12:01:0']")

    page.activate_element(".timeline button[aria-label*='yard']")
    page.wait_for_script("document.querySelector('dialog .frame')?.naturalWidth === 480")
    left = page.run_script("return parseFloat(document.querySelector('.track-box').style.left)")
    assert left == pytest.approx(100 * 300 / 480, abs=2)
    page.select_person(0, 2)
    page.wait_until(lambda: page.get_ids(".hit")[:1] == entry_ids["scene.png"][:1])
    assert not page.get_texts(".hit.selected")


@parametrize_modes()
def test_dropped_video_is_added_and_opens(page, api, videos):
    page.open_url(api)
    page.wait_for_text("main", "This gallery is empty")
    page.drop_file((videos / "hall.mp4").read_bytes(), "hall.mp4")
    page.activate_button("Add")
    page.wait_for_text(".job", "Added 2 sightings")
    page.activate_button("Open hall.mp4")
    page.wait_for_script("document.querySelector('video')?.currentTime > 0")
