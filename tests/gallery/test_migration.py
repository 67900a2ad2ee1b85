"""Galleries of formats 1 and 2, in both stores, migrate atomically and whole."""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from helpers import REPOSITORY_ROOT

import resight
from resight.gallery.backends.factory import create_store
from resight.gallery.migration import migrate_format_1

# Dies by SIGKILL before the statement with the given index of the migration.
KILLED_MIGRATION_PROGRAM = """
import os, sys
from resight.gallery.backends.factory import create_store
from resight.gallery.schema import Transaction

def execute_script(self, script):
    statements = script.format(**self.column_types).split(";")
    for statement in statements[: int(sys.argv[2]) % (len(statements) + 1)]:
        self.fetch_rows(statement)
    os.kill(os.getpid(), 9)

Transaction.execute_script = execute_script
create_store(sys.argv[1]).read_metadata()
"""
EXPECTED_LABELS = [
    ("0.jpg", "Ann", "yard"),
    ("1.jpg", None, "yard"),
    ("copy.jpg", None, "yard"),
    ("scene.jpg", "Bo", None),
    ("scene.jpg", None, None),
    ("door.mp4", "Zoë", "door"),
]


@pytest.fixture
def files(tmp_path):
    shutil.unpack_archive(REPOSITORY_ROOT / "tests/stored/gallery-1-sources.zip", tmp_path)
    return tmp_path / "files"


@pytest.fixture
def format_1_location(location, files):
    if isinstance(location, Path):
        return files.parent / "local"
    import psycopg

    with psycopg.connect(location) as connection:
        connection.execute((files.parent / "postgres.sql").read_bytes())
    return location


def list_labels(location):
    entries = resight.embed(location).entries
    return [(Path(entry.path).name, entry.person, entry.camera) for entry in entries]


def test_migration_keeps_every_entry_and_label(format_1_location):
    assert list_labels(format_1_location) == EXPECTED_LABELS
    (summary,) = resight.embed(format_1_location).scanned
    assert (summary.seconds, summary.frames, summary.tracks, summary.problem) == (2, 10, 1, None)


def test_format_2_keeps_every_entry_and_stores_and_erases_trajectories(
    format_1_location, files, tmp_path
):
    with closing(create_store(format_1_location)) as store, store._begin_write() as transaction:
        migrate_format_1(transaction)
        assert transaction.fetch_rows("SELECT format_version FROM facts") == [(2,)]
    assert list_labels(format_1_location) == EXPECTED_LABELS
    track = resight.embed(format_1_location).entries[-1]
    assert (track.box_time_s, track.trajectory) == (None, ())

    (boxes := tmp_path / "boxes.txt").write_text("1,-1,11,21,40,80\n")
    scanning = resight.Scanning(boxes=boxes)
    resight.index(files / "door.mp4", format_1_location, scanning=scanning, reprocess=True)
    track = resight.embed(format_1_location).entries[-1]
    assert (track.box_time_s, track.trajectory) == (0, ((0, 10, 20, 50, 100),))

    resight.forget(format_1_location, path=files / "door.mp4")
    with closing(create_store(format_1_location)) as store, store.begin_read() as transaction:
        assert transaction.fetch_rows("SELECT * FROM trajectories") == []
    if isinstance(format_1_location, Path):
        stored = b"".join(path.read_bytes() for path in format_1_location.glob("gallery.*"))
        assert b"10,20,50,100" not in stored


def test_reindexing_with_another_detector_keeps_migrated_entries(format_1_location, files):
    scanning = resight.Scanning(detector="another/detector")
    indexed = resight.index(files, format_1_location, scanning=scanning)
    assert (indexed.added, indexed.unchanged) == (0, 5)
    labels = list_labels(format_1_location)
    assert len(labels) == 5  # the two entries of the copied file are now one
    assert {name for _, name, _ in labels} == {None, "Ann", "Bo", "Zoë"}
    assert resight.forget(format_1_location, path=files) == 5


def test_forgetting_a_person_removes_migrated_copies(format_1_location):
    assert resight.forget(format_1_location, person="Ann") == 2
    assert list_labels(format_1_location) == [EXPECTED_LABELS[n] for n in (1, 3, 4, 5)]


def test_killed_migration_leaves_format_1_whole(format_1_location, kill_count):
    for index in range(kill_count):
        statement_count = str(-3 * index - 1)
        command = [
            sys.executable,
            "-c",
            KILLED_MIGRATION_PROGRAM,
            format_1_location,
            statement_count,
        ]
        assert subprocess.run(command, check=False).returncode == -9
    assert list_labels(format_1_location) == EXPECTED_LABELS
