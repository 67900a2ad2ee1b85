"""The storage backends, tested with synthetic embeddings."""

import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from resight import ResightError
from resight.gallery import entries
from resight.gallery.backends import sqlite
from resight.gallery.backends.factory import create_store
from resight.gallery.deletion import Selection
from resight.gallery.entries import EntryFilter, FileRecord
from resight.model_card import read_embedder_card
from resight.ops.similarity import l2_normalize
from resight.results import Entry

DIMENSIONS = 96


def open_store(location, tiny_model):
    store = create_store(location)
    store.create(
        tiny_model, replace(read_embedder_card(tiny_model), dimensions=DIMENSIONS, fingerprint="f")
    )
    return store


@pytest.fixture
def store(location, tiny_model):
    with closing(open_store(location, tiny_model)) as store:
        yield store


@pytest.fixture
def local_store(tmp_path, tiny_model):
    with closing(open_store(tmp_path / "gallery", tiny_model)) as store:
        yield store


def create_record(name, rng, center=0):
    embedding = l2_normalize(center + rng.normal(size=(1, DIMENSIONS)))
    path = f"/crops/{name}.jpg"
    entry = Entry(
        path,
        person=f"name-{name}-end",
        camera=str(rng.integers(2)),
        thumbnail=rng.bytes(rng.integers(300, 6000)),
    )
    return FileRecord(path, [entry], embedding, digest=rng.bytes(8).hex())


def find_nearest_paths(store, embedding, count, **entry_filter):
    with store.open_snapshot("f") as (snapshot, _):
        return [
            entry.path
            for entry in snapshot.get_entries(
                snapshot.find_nearest(embedding, count, EntryFilter(**entry_filter)).ids
            )
        ]


def compute_expected_paths(records, embedding, count):
    return [
        record.path
        for record in sorted(records, key=lambda record: -float(record.embeddings[0] @ embedding))[
            :count
        ]
    ]


@pytest.mark.parametrize("seed", range(2))
def test_random_operations_match_dict_reference(store, monkeypatch, seed):
    monkeypatch.setattr(entries, "MAX_EXACT_SEARCH_ENTRIES", 400)  # crossed in both directions
    rng, expected_records = np.random.default_rng(seed), {}
    for _ in range(14):
        if rng.random() < 0.7:
            names = {f"{rng.integers(3)}/{rng.integers(300)}" for _ in range(rng.integers(1, 400))}
            added = [create_record(name, rng) for name in sorted(names)]
            store.upsert_records(added, "f")
            expected_records |= {record.path: record for record in added}
        else:
            directory = f"/crops/{rng.integers(3)}"
            deleted = {path for path in expected_records if path.startswith(directory)}
            assert store.delete_entries(Selection([directory])) == len(deleted)
            expected_records = {
                path: record for path, record in expected_records.items() if path not in deleted
            }
        query = l2_normalize(rng.normal(size=DIMENSIONS))
        assert store.read_metadata().entry_count == len(expected_records)
        assert sorted(find_nearest_paths(store, query, 10_000)) == sorted(expected_records)
        assert find_nearest_paths(store, query, 1) == compute_expected_paths(
            expected_records.values(), query, 1
        )


def test_approximate_search_recall_matches_exact_search(store, monkeypatch):
    monkeypatch.setattr(entries, "MAX_EXACT_SEARCH_ENTRIES", 500)
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(100, DIMENSIONS))
    records = [create_record(n, rng, centers[n % 100]) for n in range(3000)]
    store.upsert_records(records, "f")
    store.build_ann_index()
    camera_records = [record for record in records if record.entries[0].camera == "1"]
    recalled_count = 0
    for query in l2_normalize(centers[:15] + rng.normal(size=(15, DIMENSIONS))):
        recalled_count += len(
            set(find_nearest_paths(store, query, 10))
            & set(compute_expected_paths(records, query, 10))
        )
        filtered_paths = find_nearest_paths(store, query, 10, camera="1")
        recalled_count += len(
            set(filtered_paths) & set(compute_expected_paths(camera_records, query, 10))
        )
    assert recalled_count >= 0.99 * 300


def test_searches_are_consistent_during_concurrent_writes(store, location):
    def write_batches(writer_index):
        rng = np.random.default_rng(writer_index)
        with closing(create_store(location)) as writer_store:
            for batch in range(15):
                writer_store.upsert_records(
                    [create_record(f"{writer_index}/{batch}/{n}", rng) for n in range(20)], "f"
                )

    writers = [threading.Thread(target=write_batches, args=[n]) for n in range(4)]
    for writer in writers:
        writer.start()
    query, entry_counts = l2_normalize(np.ones(DIMENSIONS)), []
    while any(writer.is_alive() for writer in writers):
        entry_counts.append(len(find_nearest_paths(store, query, 10_000)))
    assert entry_counts == sorted(entry_counts)
    assert not any(entry_count % 20 for entry_count in entry_counts)
    assert (
        len(set(find_nearest_paths(store, query, 10_000)))
        == store.read_metadata().entry_count
        == 1200
    )


def get_byte_markers(store, record):
    """Return the byte strings in a gallery that are unique to `record`."""
    (entry,) = record.entries
    with store.begin_read() as transaction:
        (embedding,) = transaction.encode_embeddings(record.embeddings)
        projection_matrix = np.frombuffer(
            transaction.fetch_rows("SELECT * FROM directions")[0][0], "<f4"
        )
    code = np.packbits(record.embeddings @ projection_matrix.reshape(DIMENSIONS, -1) > 0).tobytes()
    texts = (entry.person, entry.path, record.digest)
    return [
        embedding[:16],
        embedding[-16:],
        code[:16],
        entry.thumbnail[:16],
        entry.thumbnail[-16:],
        *map(str.encode, texts),
    ]


def read_gallery_bytes(directory):
    return b"".join(
        path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file() and "models" not in path.parts
    )


def test_deleted_bytes_are_erased_from_all_files(local_store, tmp_path):
    rng, expected_records, deleted = np.random.default_rng(0), {}, []
    for _ in range(8):
        added = [create_record(f"{n % 10}/{rng.bytes(6).hex()}", rng) for n in range(150)]
        local_store.upsert_records(added, "f")
        expected_records |= {record.path: record for record in added}
        directory, named_record = f"/crops/{rng.integers(10)}/", added[rng.integers(150)]
        local_store.delete_entries(Selection([directory]))
        local_store.delete_entries(Selection(person=named_record.entries[0].person))
        deleted += [
            expected_records.pop(path)
            for path in list(expected_records)
            if path.startswith(directory) or path == named_record.path
        ]
        find_nearest_paths(
            local_store, added[0].embeddings[0], 5
        )  # a reader stays connected throughout
    content = read_gallery_bytes(tmp_path / "gallery")
    assert len(deleted) > 200
    assert not [
        marker
        for record in deleted
        for marker in get_byte_markers(local_store, record)
        if marker in content
    ]
    markers_found = [
        marker in content
        for record in list(expected_records.values())[:20]
        for marker in get_byte_markers(local_store, record)
    ]
    assert np.mean(markers_found) > 0.95  # positive control; a page boundary can split a marker


def test_delete_fails_while_reader_blocks_erasure(local_store, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_TIMEOUT_S", 0.1)
    local_store.upsert_records([record := create_record("a", np.random.default_rng(0))], "f")
    with closing(sqlite3.connect(tmp_path / "gallery/gallery.sqlite")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM entries").fetchall()
        with pytest.raises(ResightError, match="not erased yet"):
            local_store.delete_entries(Selection([record.path]))
    assert local_store.delete_entries(Selection([record.path])) == 0
    assert not [
        marker
        for marker in get_byte_markers(local_store, record)
        if marker in read_gallery_bytes(tmp_path / "gallery")
    ]


def test_corrupt_database_reports_error(cli, tmp_path):
    (tmp_path / "gallery.sqlite").write_bytes(b"something else" * 100)
    assert cli("info", tmp_path).assert_error("not a database")
