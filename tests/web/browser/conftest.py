import shutil
from functools import cache

import pytest
from browser_page import Page, start_chromium, start_firefox
from helpers import save_synthetic_crop
from synthetic_videos import detect_on_black_background, draw_scene
from web_server import run_server

import resight


@pytest.fixture(scope="package")
def get_browser(tmp_path_factory):
    """Start each browser on first use, and share it between the tests."""
    drivers = []

    @cache
    def start_browser(name):
        directory = tmp_path_factory.mktemp("downloads")
        drivers.append({"chromium": start_chromium, "firefox": start_firefox}[name](directory))
        drivers[-1].set_window_size(1280, 1000)
        return drivers[-1], directory

    yield start_browser
    for driver in drivers:
        driver.quit()


@pytest.fixture
def page(request, get_browser):
    """Fail the test on a script error, a CSP violation, or user text that became markup."""
    browser_name, input_device = request.param.split("-")
    driver, download_directory = get_browser(browser_name)
    page = Page(driver, input_device == "keyboard", download_directory)
    yield page
    error, markup = page.run_script("return sessionStorage.errors"), page.get_texts("img[src=x]")
    page.run_script("sessionStorage.clear()")
    driver.get("about:blank")
    assert (error, markup) == (None, [])


@pytest.fixture(scope="session")
def sample_gallery_directory(tmp_path_factory, model, videos):
    """Eleven entries. In the browser's time zone:

    door, 1 May 12:00   crops "Bjorn 0" to "Bjorn 2" (identity 3) and "Zoë 0" (identity 5), named
    door, 1 May 12:00   the crop "unnamed 0", a fourth view of identity 3
    yard, 2 May 12:00   scene.png: identities 8 and 1
    hall, 3 May 12:00   hall.mp4, and at 12:01 old.avi from the camera attic: identities 4 and 1
    """
    directory = tmp_path_factory.mktemp("sample")
    draw_scene((8, 20), (1, 300)).save(directory / "scene.png")
    with (
        pytest.MonkeyPatch.context() as patch,
        resight.Gallery(directory / "gallery", create=True, model=model) as gallery,
    ):
        patch.setattr(resight.Scanning, "detect", detect_on_black_background)
        for person, identity, views in (("Bjorn", 3, [0, 1, 2]), ("Zoë", 5, [0]), (None, 3, [3])):
            paths = [
                save_synthetic_crop(directory / f"{person or 'unnamed'} {n}.png", identity, view)
                for n, view in enumerate(views)
            ]
            labels = {"camera": "door", "time": "2026-05-01T03:00Z", "person": person}
            resight.index(paths, gallery, detect=False, **labels)
        resight.index(directory / "scene.png", gallery, camera="yard", time="2026-05-02T03:00Z")
        resight.index(videos / "hall.mp4", gallery, camera="hall", time="2026-05-03T03:00Z")
        resight.index(videos / "old.avi", gallery, camera="attic", time="2026-05-03T03:01Z")
    return directory / "gallery"


@pytest.fixture
def sample_gallery(sample_gallery_directory, tmp_path, model):
    copy_directory = shutil.copytree(sample_gallery_directory, tmp_path / "sample")
    with resight.Gallery(copy_directory, model=model) as gallery:
        yield gallery


@pytest.fixture
def server(sample_gallery):
    with run_server(sample_gallery) as client:
        yield client


@pytest.fixture
def entry_ids(server):
    """The ids of each source's entries by its name: in time order, or from left to right."""
    entries = server.get("/api/entries").json()["entries"]
    ids = {}
    for entry in sorted(
        entries, key=lambda entry: (entry["start_s"] or 0, entry["box_xyxy"] or [])
    ):
        ids.setdefault(entry["source_name"], []).append(entry["id"])
    return ids
