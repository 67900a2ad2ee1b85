"""Names, groups and forgetting."""

from browser_page import parametrize_modes


@parametrize_modes()
def test_people_are_found_renamed_merged_and_unnamed(page, server, sample_gallery, entry_ids):
    page.open_url(server, "#/people")
    page.wait_for_count("#people a", 2)
    page.fill_field("[type=search]", "zoe")
    page.wait_for_count("#people a", 1)
    page.activate_element("#people a")
    page.wait_for_text("#person .card", "Zoë 0.png")
    page.activate_button("Rename")
    page.fill_field("[name=person]", "Zoë/B")
    page.activate_button("Rename")
    page.wait_for_text("#person h1", "Zoë/B")
    page.activate_button("Search for this person")
    page.wait_for_text("#query", "Zoë/B")

    page.activate_button("People")
    page.activate_element("#people a")
    page.activate_button("Merge")
    page.fill_field("[name=person]", "Bjorn")
    page.activate_button("Merge")
    page.wait_for_count("#person .card", 4)
    page.activate_button("Unname", f"[data-id='{entry_ids['Zoë 0.png'][0]}']")
    page.wait_for_count("#person .card", 3)
    assert sample_gallery.people() == {"Bjorn": 3}
    page.activate_button("Remove name")
    page.activate_button("Remove name", "dialog")
    page.wait_for_count("#person", 0)
    assert (sample_gallery.people(), len(sample_gallery)) == ({}, 11)


@parametrize_modes()
def test_rename_from_review_renames_whole_person(page, server, sample_gallery, entry_ids):
    page.open_url(server, "#/browse")
    page.activate_button("More like this", f"[data-id='{entry_ids['unnamed 0.png'][0]}']")
    page.activate_button("Confirm", f".hit[data-id='{entry_ids['Bjorn 1.png'][0]}']")
    page.wait_for_text("#summary", "1 confirmed")
    page.activate_button("Name")
    page.fill_field("[name=person]", "Björn")
    page.activate_button("Save name")
    page.wait_for_text(".notification", "Named")
    assert sample_gallery.people().keys() == {"Björn", "Zoë"}


@parametrize_modes()
def test_forget_shows_entries_offers_others_and_spares_rejected(page, server, entry_ids):
    named_ids = [entry_ids[f"Bjorn {view}.png"][0] for view in range(3)]
    (unnamed_id,) = entry_ids["unnamed 0.png"]
    page.open_url(server, "#/people/Bjorn")
    page.activate_button("Forget")
    page.wait_for_count("#forget-entries img", 3)
    page.activate_element(f"#forget-possible [data-id='{unnamed_id}'] input")
    page.find_element("button", "Forget 4 sightings")
    page.activate_button("Close")

    page.activate_button("Search for this person")
    page.activate_button("Reject", f".hit[data-id='{named_ids[2]}']")
    page.wait_for_count(".rejected", 1)
    page.activate_button("Forget")
    page.wait_for_count("#forget-rejected img", 1)
    ticked_ids = set(page.get_ids("dialog label:has(:checked)"))
    assert set(named_ids) & ticked_ids == set(named_ids[:2])
    page.activate_element(f"#forget-entries [data-id='{named_ids[1]}'] input")
    ticked_ids.remove(named_ids[1])
    page.activate_button(f"Forget {len(ticked_ids)} sighting{'s' * (len(ticked_ids) > 1)}")
    page.wait_for_text(".notification", "Erased")
    remaining_ids = {entry["id"] for entry in server.get("/api/entries").json()["entries"]}
    assert remaining_ids == {id_ for ids in entry_ids.values() for id_ in ids} - ticked_ids


@parametrize_modes()
def test_source_is_shown_then_removed(page, server, sample_gallery, entry_ids):
    page.open_url(server, "#/sources")
    page.select_option("#sources select", "Videos")
    page.wait_for_count(".source", 2)
    page.activate_button("Remove old.avi")
    page.wait_for_count("#forget-entries img", 2)
    assert set(page.get_ids("#forget-entries label")) == set(entry_ids["old.avi"])
    page.activate_button("Remove source")
    page.wait_for_count(".source", 1)
    assert len(sample_gallery) == 9


@parametrize_modes()
def test_group_corrections_survive_regrouping(page, server, sample_gallery, entry_ids):
    def find_group(entry_id):
        groups = server.get("/api/groups").json()["groups"]
        return next(group for group in groups if entry_id in group["ids"])

    def get_card_selector(entry_id):
        return f".card[data-id='{find_group(entry_id)['best_view']['id']}']"

    first_id, second_id = entry_ids["scene.png"][0], entry_ids["hall.mp4"][0]
    page.open_url(server, "#/groups")
    page.wait_for_text(get_card_selector(first_id), "yard")
    page.wait_for_text(get_card_selector(first_id), "May 2, 2026")
    for entry_id in (first_id, second_id):
        page.activate_button("Select", get_card_selector(entry_id))
    page.activate_button("Merge")
    page.wait_for_count(".selection-bar", 0)
    page.reload_page()
    assert second_id in find_group(first_id)["ids"]

    page.activate_element(f"{get_card_selector(first_id)} .thumbnail")
    page.activate_element(f"[data-id='{first_id}'] input")
    page.activate_button("Split off ticked")
    page.wait_for_count("dialog", 0)
    assert find_group(first_id)["ids"] == [first_id]

    page.reload_page()
    page.activate_button("Name", get_card_selector(first_id))
    page.fill_field("[name=person]", "Courier")
    page.activate_button("Save name")
    page.wait_for_text(get_card_selector(first_id), "Courier")
    assert sample_gallery.people()["Courier"] == 1
    page.select_option("[name=camera]", "yard")
    page.wait_for_count(".card", 2)
