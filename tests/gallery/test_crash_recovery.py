"""SIGKILL, a full disk and concurrent writers. RESIGHT_KILLS sets the kill count."""

import random
import re
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

import resight
from resight.gallery.entries import EntryFilter

DIRECTORY_COUNT, CROPS_PER_DIRECTORY = 6, 40

# Prints "begin" before each operation, and an acknowledgement after it returns.
WORKER_PROGRAM = """
import random, sys
import resight, resight.indexing.indexer

resight.indexing.indexer.FILES_PER_COMMIT = 8
location, crops, model, seed = sys.argv[1:]
gallery = resight.Gallery(location, create=True, model=model, device="cpu")
gallery.model.runtime
rng = random.Random(seed)
while True:
    directory, should_add = rng.randrange(6), rng.random() < 0.6
    print("begin", directory, flush=True)
    if should_add:
        resight.index(f"{crops}/{directory}", gallery)
    else:
        resight.forget(gallery, path=f"{crops}/{directory}")
    print("added" if should_add else "forgot", directory, flush=True)
"""

BATCH_COUNTING_PROGRAM = """
import sys
from resight.cli.main import run_cli
from resight.inference.runtimes.openvino import OpenVinoRuntime

batch_sizes, original_run = [], OpenVinoRuntime.run
OpenVinoRuntime.run = lambda *args: batch_sizes.append(len(args[1])) or original_run(*args)
exit_code = run_cli(sys.argv[1:])
print("embedded", sum(batch_sizes))
sys.exit(exit_code)
"""


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("crops"), np.random.default_rng(0)
    for index in range(DIRECTORY_COUNT * CROPS_PER_DIRECTORY):
        (directory / str(index % DIRECTORY_COUNT)).mkdir(exist_ok=True)
        image = Image.fromarray(rng.integers(256, size=(128, 64, 3), dtype=np.uint8))
        image.save(directory / f"{index % DIRECTORY_COUNT}/{index}.bmp")
    return directory


def check_and_count_entries(location, crops):
    """Assert that all tables and a search agree; return the entry count of each directory."""
    with resight.Gallery(location) as gallery:
        # The exclusive lock waits for a commit that the server received just before the kill.
        with gallery.store._begin_write(exclusive=True) as transaction:
            row_counts = {
                transaction.fetch_rows(f"SELECT count(*) FROM {table}")[0][0]
                for table in ("sources", "entries", "vectors", "thumbnails")
            }
            counts = [
                len(transaction.get_ids(EntryFilter(path=f"{crops}/{n}")))
                for n in range(DIRECTORY_COUNT)
            ]
        assert (
            row_counts
            == {len(gallery)}
            == {len(resight.search(crops / "0/0.bmp", gallery, top=999))}
        )
    return counts


def test_random_kills_lose_no_acknowledged_write(location, crops, tiny_model, kill_count):
    rng, expected = random.Random(0), dict.fromkeys(range(DIRECTORY_COUNT), 0)
    for seed in range(kill_count):
        command = [sys.executable, "-c", WORKER_PROGRAM, location, crops, tiny_model, str(seed)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
            first_line = worker.stdout.readline()
            time.sleep(rng.uniform(0, 0.4))
            worker.kill()
            events = re.findall(r"(\w+) (\d)\n", first_line + worker.stdout.read())
        assert worker.returncode == -9
        for event, directory in events:
            expected[int(directory)] = {"begin": None, "added": CROPS_PER_DIRECTORY, "forgot": 0}[
                event
            ]
        for directory, count in enumerate(check_and_count_entries(location, crops)):
            assert expected[directory] in (None, count)
    assert resight.index(crops, location).total == DIRECTORY_COUNT * CROPS_PER_DIRECTORY


def test_concurrent_processes_index_one_gallery(location, crops, tiny_model):
    command = [
        sys.executable,
        "-c",
        BATCH_COUNTING_PROGRAM,
        "index",
        crops,
        "--gallery",
        location,
        "--model",
        tiny_model,
    ]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    stdout = "".join(writer.communicate()[0] for writer in writers)
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    assert (
        sum(map(int, re.findall(r"(\d+) entries added", stdout)))
        == DIRECTORY_COUNT * CROPS_PER_DIRECTORY
    )
    assert check_and_count_entries(location, crops) == [CROPS_PER_DIRECTORY] * DIRECTORY_COUNT
    if isinstance(location, str):  # PostgreSQL assigns each file to one process
        assert (
            sum(map(int, re.findall(r"embedded (\d+)", stdout)))
            == DIRECTORY_COUNT * CROPS_PER_DIRECTORY
        )


def test_full_disk_reports_error_and_loses_no_data(crops, tiny_model, tmp_path):
    unshare_command = ["unshare", "--map-root-user", "--mount"]
    probe = subprocess.run(
        [*unshare_command, "mount", "-t", "tmpfs", "none", tmp_path], check=False
    )
    if probe.returncode:
        pytest.skip("needs a mount namespace, to mount a small tmpfs")
    script = """
        resight() { "$0" -m resight "$@"; echo "exit $?"; }
        mkdir disk && mount -t tmpfs -o size=16m none disk
        resight index "$1/0" --gallery disk/g --model "$2"
        head -c 150000 /dev/zero > disk/reserved
        cat /dev/zero > disk/filler 2> /dev/null
        rm disk/reserved
        resight index "$1" --gallery disk/g
        resight forget --gallery disk/g --path "$1/0"
        rm disk/filler
        cp -r disk/g after
        resight forget --gallery disk/g --path "$1/0"
        resight index "$1" --gallery disk/g
    """
    command = [*unshare_command, "sh", "-c", script, sys.executable, crops, tiny_model]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert re.findall(r"exit (\d+)", process.stdout) == ["0", "2", "2", "0", "0"]
    errors = [line for line in process.stderr.splitlines() if line.startswith("error:")]
    assert [("full" in line) for line in errors] == [True, True]
    assert "Traceback" not in process.stderr
    assert check_and_count_entries(tmp_path / "after", crops) == [
        CROPS_PER_DIRECTORY,
        0,
        0,
        0,
        0,
        0,
    ]
    assert f"holds {DIRECTORY_COUNT * CROPS_PER_DIRECTORY} entries" in process.stdout
