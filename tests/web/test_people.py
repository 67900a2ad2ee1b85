"""Groups, and their stored corrections."""

import numpy as np

from resight.retrieval.corrected_groups import apply_corrections


def test_corrections_survive_regrouping(stored_api, stored_gallery):
    api, rng = stored_api, np.random.default_rng(0)
    centers = rng.normal(size=(12, stored_gallery.model.card.dimensions))

    def add_views(identity, count, time):
        noise = 0.2 * rng.normal(size=(count, centers.shape[1]))
        return stored_gallery.add(centers[identity] + noise, camera="door", time=time)

    def find_group(entry_id, **window):
        groups = api.get("/api/groups", params=window).json()["groups"]
        (group,) = (group for group in groups if entry_id in group["ids"])
        return group

    first, second, third, *_ = (add_views(n, 3, "2026-05-01T12:00Z") for n in range(12))
    assert find_group(first[0])["ids"] == first
    api.post("/api/groups/merge", json={"ids": first + second})
    api.post("/api/groups/merge", json={"ids": third, "person": "Al"})
    api.post("/api/groups/split", json={"ids": third[:1], "other_ids": third[1:]})
    assert api.post("/api/groups/merge", json={"ids": first, "person": "Zoë"}).json() == {
        "entries": 6
    }

    later = add_views(1, 1, "2026-05-02T12:00Z")
    merged = find_group(first[0])
    assert (merged["ids"], merged["person"]) == (first + second + later, "Zoë")
    assert merged["last_timestamp"] - merged["first_timestamp"] == 86_400
    assert (merged["cameras"], merged["is_corrected"]) == (["door"], True)
    assert find_group(first[0], before="2026-05-02T00:00Z")["ids"] == first + second
    assert [find_group(third[0])[name] for name in ("ids", "person")] == [third[:1], None]
    assert [find_group(third[1])[name] for name in ("ids", "person")] == [third[1:], "Al"]
    refused = api.post("/api/groups/merge", json={"ids": first + third})
    assert "named Al and Zoë" in refused.json()["detail"]
    assert api.get("/api/groups", params={"camera": "yard"}).json()["groups"] == []


def test_entry_does_not_join_a_person_who_is_beside_it():
    embeddings = np.eye(2, dtype=np.float32)[[0, 1, 1, 1]]
    anchors, cannot_link = ["Zoë", "Zoë", None, None], np.array([[0, 2]])
    labels = apply_corrections(np.array([0, 1, 1, 1]), anchors, embeddings, cannot_link)
    assert labels[0] == labels[1] == labels[3] != labels[2]
