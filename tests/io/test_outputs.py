import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import save_synthetic_crop

import resight
from resight import ResightError
from resight.io.atomic import remove_stale_temporaries, write_atomically
from resight.io.outputs import validate_output_file, write_output

COMMANDS = {
    "out.png": lambda crop, out: ["explain", crop, crop, "--out", out],
    "out.npz": lambda crop, out: ["embed", crop, "--out", out],
    "out.csv": lambda crop, out: ["search", crop, crop, "--csv", out],
    "out.html": lambda crop, out: ["search", crop, crop, "--html", out],
}


@pytest.fixture
def crop(tmp_path):
    return save_synthetic_crop(tmp_path / "crops/a.png", 0)


@pytest.mark.parametrize("name", COMMANDS)
def test_only_empty_file_or_own_output_is_replaced(cli, crop, tmp_path, name):
    out = tmp_path / name
    out.write_bytes(crop.read_bytes())
    assert cli(*COMMANDS[name](crop, out)).assert_error("not written by resight")
    assert out.read_bytes() == crop.read_bytes()
    out.write_bytes(b"")
    assert [cli(*COMMANDS[name](crop, out)).exit_code for _ in range(2)] == [0, 0]
    assert out.stat().st_size > 0


def test_similar_user_files_are_not_own_outputs(tmp_path):
    np.savez(tmp_path / "mine.npz", paths=["a"], embeddings=[[1.0]])
    (tmp_path / "notes.csv").write_bytes(b"query,path,score,match,notes\r\na,b,1,True,seen\r\n")
    (tmp_path / "page.html").write_text("<!doctype html><title>My findings</title>")
    for path in list(tmp_path.iterdir()):
        with pytest.raises(ResightError, match="would be lost"):
            validate_output_file(path)


def test_gallery_is_never_written_to(cli, crop, model, tmp_path):
    resight.index(crop, gallery := tmp_path / "gallery", model=model)
    (tmp_path / "link").symlink_to(gallery / "gallery.sqlite")
    for out in (gallery / "gallery.sqlite", gallery / "gallery.sqlite-wal", tmp_path / "link"):
        assert cli("embed", gallery, "--out", out).assert_error("in the gallery")
    assert cli("group", crop.parent, "--out", gallery / "groups").assert_error("in the gallery")
    assert len(resight.embed(gallery).entries) == 1


def test_own_output_is_not_replaced_while_it_is_an_input(cli, crop, tmp_path):
    own = crop.with_name("own.png")
    assert cli("explain", crop, crop, "--out", own).exit_code == 0
    os.link(own, tmp_path / "link.png")
    assert cli("explain", own, crop, "--out", tmp_path / "link.png").assert_error("is an input")
    assert cli("search", crop, crop.parent, "--html", own).assert_error("is an input")
    (boxes := tmp_path / "boxes.txt").write_text("1,1,1,1,20,40\n")
    assert cli("search", crop, crop, "--boxes", boxes, "--csv", boxes).assert_error("is an input")


def test_two_outputs_cannot_share_a_path(cli, crop, tmp_path):
    out = tmp_path / "hits"
    assert cli("search", crop, crop, "--csv", out, "--html", out).assert_error("two outputs")


def test_file_created_after_validation_is_not_replaced(tmp_path):
    validate_output_file(out := tmp_path / "hits.csv")
    out.write_text("mine")
    with pytest.raises(ResightError, match="would be lost"), write_output(out):
        pass
    assert out.read_text() == "mine"


def test_next_run_removes_temporary_directory_of_killed_run(crop, model, tmp_path):
    program = (
        "import os, sys\n"
        "from resight.io.atomic import write_atomically\n"
        "with write_atomically(sys.argv[1]) as path:\n"
        "    path.mkdir(); (path / 'crop.png').touch(); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "groups"], check=False)
    assert len(list(tmp_path.glob(".*.partial"))) == 1
    resight.group(crop.parent, out=tmp_path / "groups", model=model)
    assert sorted(os.listdir(tmp_path)) == ["crops", "groups"]


def test_live_writer_keeps_its_temporary_file(tmp_path):
    (tmp_path / ".download.partial").write_text("mine")
    with write_atomically(tmp_path / "out") as temporary_path:
        temporary_path.write_text("content")
        remove_stale_temporaries(tmp_path)
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["content", "mine"]
