"""Using a model on both sides of a fork. Each case is a process, so that a hang is a timeout."""

import subprocess
import sys

import pytest

FORK_SCRIPT = """
import os, signal, sys, threading
import numpy as np
import resight

directory, scenario = sys.argv[1:]
crops = np.random.default_rng(0).integers(256, size=(20, 64, 32, 3), dtype=np.uint8)
model = resight.load_model(directory, "cpu")
expected = model.embed(crops)
is_stopped = threading.Event()

def embed_until_stopped():
    while not is_stopped.is_set():
        model.embed(crops)

thread = threading.Thread(target=embed_until_stopped, daemon=True)
if scenario == "busy":
    thread.start()
elif scenario == "freed":
    del model
for _ in range(3):
    if not (child := os.fork()):
        signal.alarm(40)
    if scenario == "freed":
        model = resight.load_model(directory, "cpu")
    assert (model.embed(crops) == expected).all()
    if not child:
        sys.exit()  # unlike os._exit, this runs OpenVINO's destructors
    assert os.waitpid(child, 0)[1] == 0
is_stopped.set()
if scenario == "busy":
    thread.join()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
@pytest.mark.parametrize("scenario", ["idle", "busy", "freed"])
def test_parent_and_child_embed_after_fork(tiny_model, scenario):
    subprocess.run(
        [sys.executable, "-c", FORK_SCRIPT, tiny_model, scenario], check=True, timeout=120
    )
