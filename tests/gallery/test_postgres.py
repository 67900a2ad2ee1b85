"""Server configurations that only the PostgreSQL store meets."""

import numpy as np
import psycopg
import pytest

import resight
from resight.gallery import entries
from resight.gallery.entries import EntryFilter, FileRecord
from resight.ops.similarity import l2_normalize


def test_filter_far_from_the_query_returns_all_hits(database, tiny_model, monkeypatch):
    monkeypatch.setattr(entries, "MAX_EXACT_SEARCH_ENTRIES", 100)
    with psycopg.connect(database, autocommit=True) as connection:
        for setting in ("hnsw.max_scan_tuples = 50", "enable_sort = off"):
            connection.execute(f"ALTER DATABASE {connection.info.dbname} SET {setting}")
    with resight.Gallery(database, create=True, model=tiny_model) as gallery:
        card, rng = gallery.model.card, np.random.default_rng(0)
        query = l2_normalize(rng.normal(size=card.dimensions))
        records = [
            FileRecord(
                f"/{index}",
                [resight.Entry(f"/{index}", camera=camera, thumbnail=b"")],
                l2_normalize(sign * 9 * query + rng.normal(size=(1, card.dimensions))),
                digest=str(index),
            )
            for index, (camera, sign) in enumerate([("near", 1)] * 900 + [("far", -1)] * 300)
        ]
        gallery.store.upsert_records(records, card.fingerprint)
        gallery.store.build_ann_index()
        with gallery.store.open_snapshot(card.fingerprint) as (index, _):
            assert len(index.find_nearest(query, 10, EntryFilter(camera="far")).ids) == 10


def test_sql_ascii_database_stores_names(server, tiny_model, synthetic_dataset):
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(
            "CREATE DATABASE legacy ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0"
        )
    crop = synthetic_dataset / "person_00/0.png"
    resight.index(crop, f"{server}/legacy", person="Zoë", model=tiny_model)
    assert resight.search(crop, f"{server}/legacy")[0].person == "Zoë"


def test_owner_without_superuser_is_told_to_create_the_extension(server, tiny_model):
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute("CREATE ROLE analyst LOGIN")
        connection.execute("CREATE DATABASE owned OWNER analyst")
    url = f"{server.replace('tester@', 'analyst@')}/owned"
    with pytest.raises(resight.ResightError, match="superuser run CREATE EXTENSION vector"):
        resight.Gallery(url, create=True, model=tiny_model)
    with psycopg.connect(f"{server}/owned") as connection:
        connection.execute("CREATE EXTENSION vector")
    assert len(resight.Gallery(url, create=True, model=tiny_model)) == 0
