"""The whole job, from an empty gallery to a forgotten person, and signing in and out."""

import postgres_server
import pytest
from browser_page import MARKUP, TIME_ZONE, parametrize_modes
from helpers import save_synthetic_crop
from web_server import TOKEN, run_server

import resight


def run_main_path(page, gallery, directory):
    others = [save_synthetic_crop(directory / f"other {n}.png", n) for n in (1, 5)]
    views = [save_synthetic_crop(directory / f"{MARKUP} {n}.png", 3, n) for n in range(2)]
    (directory / "corrupt.png").write_text("not an image")
    page.activate_button("Add videos or photos")
    page.fill_field("[name=camera]", MARKUP)
    page.choose_files(*others, *views, directory / "corrupt.png")
    page.activate_button("Add")
    page.wait_for_text(".job", "Added 4 sightings")
    page.wait_for_text(".job", "Skipped corrupt.png")

    page.choose_files(views[0])
    hit_ids = page.wait_for_results()
    names = page.get_texts(".hit .source-name")
    ids = dict(zip(names, hit_ids, strict=True))
    assert page.get_texts("#hits-match .source-name")[0] == views[0].name
    page.wait_for_text("#timeline h3", MARKUP)
    assert "resight-uploads" not in page.run_script("return document.body.innerHTML")
    for count, view in enumerate(views, 1):
        page.activate_button("Confirm", f".hit[data-id='{ids[view.name]}']")
        page.wait_for_text("#summary", f"{count} confirmed")
    page.activate_button("Reject", f".hit[data-id='{ids['other 1.png']}']")
    page.wait_for_text("#summary", "2 confirmed, 1 rejected")

    page.activate_button("Name")
    page.fill_field("[name=person]", f"Zoë {MARKUP}")
    page.activate_button("Save name")
    page.wait_for_count(".hit .person-name", 2)
    assert gallery.people() == {f"Zoë {MARKUP}": 2}

    report = page.download_file("Export report", ".html")
    assert TIME_ZONE in report
    assert "Zoë &lt;img" in report
    assert MARKUP not in report

    page.activate_button("Forget")
    page.wait_for_count("#forget-entries img", 2)
    assert ids["other 1.png"] not in page.get_ids("dialog label:has(input)")
    page.activate_button("Forget 2 sightings")
    page.wait_for_text(".notification", "Erased 2 sightings")
    assert (len(gallery), gallery.people()) == (2, {})


@parametrize_modes("chromium-mouse", "firefox-mouse")
def test_main_path(page, api, gallery, tmp_path):
    page.open_url(api)
    run_main_path(page, gallery, tmp_path)


@parametrize_modes(modes=["chromium-mouse"])
def test_main_path_on_postgres(page, model, tmp_path):
    if not postgres_server.find_postgres_bin_directory():
        pytest.skip("needs PostgreSQL with pgvector: set RESIGHT_POSTGRES_BIN")
    with (
        postgres_server.run_postgres_server() as url,
        resight.Gallery(f"{url}/postgres", create=True, model=model) as gallery,
        run_server(gallery) as client,
    ):
        page.open_url(client)
        run_main_path(page, gallery, tmp_path)


@parametrize_modes(modes=["chromium-keyboard", "firefox-mouse"])
def test_main_path_behind_token(page, gallery, tmp_path):
    with run_server(gallery, token=TOKEN) as client:
        page.open_url(client, f"?token={TOKEN}")
        assert TOKEN not in page.driver.current_url
        run_main_path(page, gallery, tmp_path)


@parametrize_modes()
def test_sign_in_and_sign_out(page, sample_gallery):
    with run_server(sample_gallery, token=TOKEN) as client:
        page.open_url(client)
        page.fill_field("#token", "wrong token")
        page.activate_button("Sign in")
        page.wait_for_text("[role=alert]", "did not accept")
        page.fill_field("#token", TOKEN)
        page.activate_button("Sign in")
        page.activate_button("Browse")
        page.wait_for_script("document.querySelector('.card img')?.naturalWidth")
        page.activate_button("Sign out")
        page.find_element("#token")
        page.reload_page()
        page.fill_field("#token", TOKEN)
    page.activate_button("Sign in")
    page.wait_for_text("[role=alert]", "Cannot connect to the server")
