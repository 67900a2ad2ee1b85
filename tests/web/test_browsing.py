"""Listing entries, sources and people, and showing scenes."""

import io

import numpy as np
import pytest
from PIL import Image
from synthetic_videos import SIZE, draw_scene
from web_server import encode_image

import resight


def iter_pages(api, route, **parameters):
    while True:
        page = api.get(f"/api/{route}", params=parameters).json()
        yield from page[route]
        if page["next_cursor"] is None:
            return
        parameters["cursor"] = page["next_cursor"]


def add_random_entries(gallery, count, **labels):
    embeddings = np.random.default_rng(count).normal(size=(count, gallery.model.card.dimensions))
    return gallery.add(embeddings, **labels)


def test_pages_hold_each_entry_once_even_where_times_are_equal(stored_api, stored_gallery):
    times = [1_800_000_000 + 10 * (row * 7 % 4) for row in range(23)]
    cameras = ["door" if row % 3 else "yard" for row in range(23)]
    ids = add_random_entries(stored_gallery, 23, time=times, camera=cameras)
    rows = sorted(zip(times, ids, cameras, strict=True), reverse=True)
    listed = iter_pages(stored_api, "entries", limit=4)
    assert [entry["id"] for entry in listed] == [row[1] for row in rows]

    window = {"after": "2027-01-15T08:00:10Z", "before": "2027-01-15T08:00:30Z"}
    listed = iter_pages(stored_api, "entries", limit=2, camera="door", **window)
    expected = [i for t, i, camera in rows if camera == "door" and t - times[0] in (10, 20)]
    assert [entry["id"] for entry in listed] == expected != []
    assert len({source["id"] for source in iter_pages(stored_api, "sources", limit=5)}) == 23
    assert stored_api.get("/api/overview").json()["last_timestamp"] == max(times)


@pytest.mark.parametrize(
    ("route", "parameters", "cause"),
    [
        ("entries", {"after": "2026-05-02", "before": "2026-05-01"}, "window is empty"),
        ("entries", {"cursor": "x"}, "next_cursor"),
        ("sources", {"cursor": "x"}, "next_cursor"),
        ("entries", {"camra": "door"}, "camra"),
    ],
)
def test_invalid_listing_names_its_cause(api, route, parameters, cause):
    response = api.get(f"/api/{route}", params=parameters)
    assert response.is_client_error
    assert cause in response.json()["detail"]


def test_people_are_found_in_any_case_and_accents_and_renamed(stored_api, stored_gallery):
    def count_names(**parameters):
        people = iter_pages(stored_api, "people", limit=2, **parameters)
        return [(person["name"], person["entries"]) for person in people]

    def rename(person, new_name):
        request = {"person": person, "new_name": new_name}
        return stored_api.post("/api/people/rename", json=request).json()["named"]

    add_random_entries(stored_gallery, 6, person=["Zoë", "Bjorn", "Bjorn", "Bjørn", "al", None])
    assert count_names() == [("al", 1), ("Bjorn", 2), ("Bjørn", 1), ("Zoë", 1)]
    assert count_names(q="ZOE") == [("Zoë", 1)]
    assert count_names(q="björ") == [("Bjorn", 2), ("Bjørn", 1)]
    assert (rename("Bjorn", "Bjørn"), rename("al", None)) == (2, 1)
    assert count_names() == [("Bjørn", 3), ("Zoë", 1)]
    assert len(stored_gallery) == 6


def test_video_gives_its_frames_tracks_and_people(api, gallery, videos):
    resight.index(videos / "hall.mp4", gallery, time="2026-05-01T12:00Z")
    (listed,) = iter_pages(api, "sources", kind="video")
    url = f"/api/sources/{listed['id']}"
    source = api.get(url).json()
    assert (source["name"], source["entries"]) == ("hall.mp4", 2)
    assert (source["width"], source["height"]) == SIZE

    (track,) = api.get(f"{url}/tracks", params={"start_s": 5, "end_s": 6}).json()["tracks"]
    (person,) = api.get(f"{url}/people", params={"time_s": 5}).json()["people"]
    assert person["entry_id"] == track["id"]
    assert person["box_xyxy"][0] == pytest.approx(200, abs=12)
    assert track["trajectory"][0][1] < track["trajectory"][-1][1]
    assert api.get(f"/api/entries/{track['id']}").json() == track
    assert Image.open(io.BytesIO(api.get(f"/api/entries/{track['id']}/scene").content)).size == SIZE
    assert api.get(f"{url}/frame", params={"time_s": 8}).status_code == 200
    assert api.get(f"{url}/frame", params={"time_s": 80}).status_code == 400
    # The track starts before the window, and ends in it.
    assert [e["id"] for e in iter_pages(api, "entries", after="2026-05-01T12:00:06Z")] == [
        track["id"]
    ]
    assert [person.entry_id for person in gallery.find_people(listed["id"], 5)] == [track["id"]]


def test_click_selects_the_person_under_it(api):
    files = {"image": ("two.png", encode_image(draw_scene((1, 20), (2, 220), size=(317, 345))))}
    response = api.post("/api/detect", files=files, data={"x": 250, "y": 100}).json()
    assert response["selected_xyxy"] == response["boxes_xyxy"][1]
    assert (
        api.post("/api/detect", files=files, data={"x": 160, "y": 9}).json()["selected_xyxy"]
        is None
    )
