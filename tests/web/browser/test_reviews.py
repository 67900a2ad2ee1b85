"""Reviews: their subject, marks, persistence, export, and keyboard and phone use."""

import csv
import io

from browser_page import parametrize_modes
from helpers import save_synthetic_crop
from selenium.webdriver import Keys
from synthetic_videos import draw_scene
from web_server import encode_image

import resight

IS_FOCUS_VISIBLE = """
const { top, bottom } = document.activeElement.getBoundingClientRect();
return document.activeElement.matches(".hit *") && top >= 0 && bottom <= innerHeight;"""


def open_review(page, server, entry_id):
    review = server.post("/api/reviews", data={"entry_id": entry_id}).json()
    page.open_url(server, f"#/search/{review['id']}")
    return review, page.wait_for_results()


def tighten_selection(page):
    stage = page.find_element(".stage")
    if page.uses_keyboard:
        page.move_focus_to(stage)
        page.press_keys(*[Keys.ARROW_UP] * 5, modifier=Keys.SHIFT)
        page.press_keys(Keys.ENTER)
    else:
        actions = page.move_pointer_to(stage, 0.63, 0.12).click_and_hold()
        page.move_pointer_to(stage, 0.82, 0.7, actions).release().perform()


@parametrize_modes("chromium-mouse")
def test_review_belongs_to_one_person_and_survives_reload(page, server, entry_ids):
    page.open_url(server)
    page.drop_file(encode_image(draw_scene((8, 180), (1, 300))), "pair.png", "paste")
    page.select_person(1, 2)
    page.wait_for_results()
    page.activate_button("Confirm", f".hit[data-id='{entry_ids['scene.png'][1]}']")
    page.wait_for_text("#summary", "1 confirmed")
    review_url = page.driver.current_url
    get_height = "parseFloat(document.querySelector('.selection').style.height)"
    initial_height = page.run_script(f"return {get_height}")

    tighten_selection(page)
    page.wait_for_script(f"{get_height} < {initial_height}")
    page.wait_for_results()
    page.select_person(1, 2)
    page.wait_for_script(f"{get_height} === {initial_height}")
    page.wait_for_results()
    assert (page.driver.current_url, len(page.get_ids(".hit.selected"))) == (review_url, 1)

    page.select_person(0, 2)
    page.wait_until(lambda: page.driver.current_url != review_url)
    assert page.wait_for_results()[0] == entry_ids["scene.png"][0]
    assert not page.get_ids(".hit.selected")

    page.select_person(1, 2)
    page.wait_until(lambda: page.driver.current_url == review_url)
    hit_ids = page.wait_for_results()
    page.reload_page()
    assert page.wait_for_results() == hit_ids
    assert page.get_ids(".hit.selected") == entry_ids["scene.png"][1:]
    page.wait_for_script("document.querySelector('#query img').naturalWidth")


@parametrize_modes("chromium-mouse", modes=["chromium-mouse", "firefox-mouse"])
def test_double_click_marks_one_hit(page, server, entry_ids):
    _, hit_ids = open_review(page, server, entry_ids["Bjorn 0.png"][0])
    for label, summary in (("Reject", "0 confirmed, 1 rejected"), ("Confirm", "1 confirmed")):
        button = page.find_element(".hit button", label)
        page.move_pointer_to(button).click().pause(0.15).click().perform()
        page.wait_for_text("#summary", summary)
        page.wait_for_results()
    assert (page.get_ids(".rejected"), len(page.get_ids(".hit.selected"))) == (hit_ids[:1], 1)


@parametrize_modes()
def test_export_equals_page_after_undo_filters_and_indexing(
    page, server, sample_gallery, entry_ids, tmp_path
):
    review, hit_ids = open_review(page, server, entry_ids["Bjorn 0.png"][0])
    page.activate_button("Reject", f".hit[data-id='{entry_ids['Zoë 0.png'][0]}']")
    page.wait_for_count(".rejected", 1)
    page.reload_page()
    page.activate_button("Undo")
    page.wait_for_count(".rejected", 0)
    assert page.wait_for_results() == hit_ids

    page.select_option("[name=camera]", "door")
    page.wait_for_text("#summary", "within the filters")
    page.activate_button("Compare", ".hit")
    page.wait_for_count(".comparison-grid img", 4)
    page.activate_button("Confirm")
    page.wait_for_text("#summary", "1 confirmed")
    resight.index(save_synthetic_crop(tmp_path / "late.png", 3, 5), sample_gallery, camera="door")
    names, verdicts = page.get_texts(".hit .source-name"), page.get_texts(".hit .verdict")

    rows = list(csv.DictReader(io.StringIO(page.download_file("CSV", ".csv"))))
    assert sorted(row["path"].rpartition("/")[2] for row in rows) == sorted(names)
    hits = server.get(f"/api/reviews/{review['id']}").json()["hits"]
    assert sorted(text.split()[1].lower() for text in verdicts) == sorted(
        h["verdict"] for h in hits
    )
    report = page.download_file("Export report", ".html")
    assert all(text in report for text in [*names, "door", "confirmed"])
    assert "late.png" not in report

    page.reload_page()
    page.activate_button("Search again")
    page.wait_for_text(".hit", "late.png")


@parametrize_modes()
def test_overridden_score_shows_its_reason(page, server, entry_ids):
    review = server.post("/api/reviews", data={"entry_id": entry_ids["hall.mp4"][1]}).json()
    template = review["hits"][0]
    # A fixed response, because whether a rule applies depends on the model's scores.
    review["hits"] = [
        template | {"id": index + 1, "verdict": verdict, "score": score, "reason": reason}
        for index, (verdict, score, reason) in enumerate(
            [("match", 0.9, None), ("possible", 0.4, None), ("no", -0.001, "seen beside a match")]
        )
    ]
    page.open_url(server)
    page.run_script(
        """const [review, sendRequest] = [arguments[0], fetch];
        window.fetch = async (url, options) =>
          url.endsWith(review.id) ? Response.json(review) : sendRequest(url, options);""",
        review,
    )
    page.activate_element("#reviews a")
    page.wait_for_text("#summary", "1 match, 1 possible")
    verdicts = [text.split()[1:] for text in page.get_texts(".hit .verdict")]
    assert verdicts == [["Match", "0.90"], ["Possible", "0.40"], ["No", "0.00"]]
    page.wait_for_text("#hits-no .reason", "seen beside a match")


@parametrize_modes("chromium-keyboard", modes=["chromium-keyboard", "firefox-keyboard"])
def test_keyboard_focus_follows_review(page, server):
    page.open_url(server, "#/browse")
    page.wait_for_count(".card", 11)
    page.activate_button("Skip to results")
    get_position = "return document.activeElement.getBoundingClientRect().toJSON()"
    before = page.run_script(get_position)
    page.press_keys(Keys.ARROW_DOWN)
    after = page.run_script(get_position)
    assert (after["left"], after["top"] > before["top"]) == (before["left"], True)

    page.activate_button("More like this", ".card:focus-within")
    hit_ids = page.wait_for_results()
    assert page.get_ids(".hit:focus-within") == hit_ids[:1]
    page.press_keys(*[Keys.ARROW_RIGHT] * len(hit_ids), "c")
    page.wait_for_text("#summary", "1 confirmed")
    assert page.get_ids(".hit:focus-within") == hit_ids[-1:]
    assert page.run_script(IS_FOCUS_VISIBLE)
    page.press_keys("x")
    page.wait_for_count(".rejected", 1)
    assert page.run_script(IS_FOCUS_VISIBLE)
    page.activate_button("Restore")
    page.wait_for_count(".rejected", 0)
    assert page.get_ids(".hit:focus-within") == hit_ids[-1:]
    page.press_keys("z", modifier=Keys.CONTROL)
    page.wait_for_count(".rejected", 1)


@parametrize_modes(modes=["chromium-mouse"])
def test_phone_scrolls_over_photo_and_fits_long_name(page, server):
    """Only Chromium's driver can emulate a phone."""
    server.post("/api/people/rename", json={"person": "Bjorn", "new_name": "W" * 190})
    send_command = page.driver.execute_cdp_cmd
    metrics = {"width": 360, "height": 640, "deviceScaleFactor": 1, "mobile": True}
    send_command("Emulation.setDeviceMetricsOverride", metrics)
    send_command("Emulation.setTouchEmulationEnabled", {"enabled": True})
    try:
        for route in ("browse", "groups", "people", f"people/{'W' * 190}"):
            page.open_url(server, f"#/{route}")
            page.wait_for_text("main", "WWW")
            assert page.run_script("return document.documentElement.scrollWidth") == 360, route
        page.drop_file(encode_image(draw_scene((3, 180))), "scene.png")
        page.select_person(0, 1)
        page.wait_for_results()
        assert page.run_script("return document.documentElement.scrollWidth") == 360
        review_url = page.driver.current_url
        top = page.run_script("scrollTo(0, 0); return document.querySelector('.stage').offsetTop")
        for index, event_type in enumerate(["touchStart", *["touchMove"] * 4, "touchEnd"]):
            points = [{"x": 60 + index, "y": top + 130 - 25 * index}] * (event_type != "touchEnd")
            send_command("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
        page.wait_for_script("scrollY > 0")
        page.wait_for_results()
        assert page.driver.current_url == review_url
    finally:
        send_command("Emulation.setTouchEmulationEnabled", {"enabled": False})
        send_command("Emulation.clearDeviceMetricsOverride", {})


@parametrize_modes()
def test_suggested_box_continues_review(page, server, tmp_path):
    page.open_url(server)
    page.choose_files(save_synthetic_crop(tmp_path / "query.png", 3, 7))
    page.activate_button("Confirm", ".hit")
    page.wait_for_text("#summary", "1 confirmed")
    page.wait_for_count(".stage .mask", 1)
    page.activate_button("Use suggested box")
    page.wait_for_count(".stage .selection", 1)
    page.wait_for_results()
    assert len(server.get("/api/reviews").json()["reviews"]) == len(page.get_ids(".selected")) == 1
