"""Distributed training on two CPU ranks."""

import subprocess
import sys

import pytest
import torch
from helpers import TINY_REID_SETTINGS, build_set_flags
from safetensors.torch import load_file

from resight.model_card import read_embedder_card

# Each rank saves its parameters after every step. Rank 1 receives SIGKILL at step KILL_AT_STEP.
TRAINING_SCRIPT = """
import os, signal, torch
from resight.cli.main import main
from resight.training.engine import loop

run_step = loop.StepRunner.__call__
def run_step_or_kill(runner, step):
    rank = os.environ["RANK"]
    if (rank, str(step)) == ("1", os.environ["KILL_AT_STEP"]):
        torch.distributed.barrier()
        os.kill(os.getpid(), signal.SIGKILL)
    elif str(step) == os.environ["KILL_AT_STEP"]:
        torch.distributed.barrier()
    losses = run_step(runner, step)
    torch.save((list(runner._task.parameters()), losses), f"{rank}.pt")
    return losses
loop.StepRunner.__call__, loop.CHECKPOINT_INTERVAL_S = run_step_or_kill, 0
main()
"""


@pytest.fixture
def torchrun(synthetic_dataset, tmp_path, monkeypatch):
    (tmp_path / "program.py").write_text(TRAINING_SCRIPT)

    def launch_training(output_directory, kill_at_step="", **settings):
        monkeypatch.setenv("KILL_AT_STEP", str(kill_at_step))
        launcher = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
        flags = build_set_flags(TINY_REID_SETTINGS | {"epochs": 3} | settings)
        command = [
            "program.py",
            "train",
            synthetic_dataset,
            "--out",
            output_directory,
            "--device",
            "cpu",
            *flags,
        ]
        return subprocess.run(
            [sys.executable, *launcher, "--local-addr=127.0.0.1", *command],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )

    return launch_training


@pytest.mark.slow
def test_two_ranks_shard_batch_and_resume_after_sigkill(torchrun, tmp_path):
    uninterrupted = torchrun("uninterrupted")
    assert uninterrupted.returncode == 0, uninterrupted.stderr
    assert (
        uninterrupted.stdout.count("The model is in") == uninterrupted.stderr.count("epoch 3") == 1
    )
    (first_parameters, first_losses), (second_parameters, second_losses) = (
        torch.load(tmp_path / f"{rank}.pt") for rank in "01"
    )
    assert all(map(torch.equal, first_parameters, second_parameters, strict=False))
    assert first_losses["loss"] != second_losses["loss"]

    assert torchrun("resumed", kill_at_step=3).returncode != 0
    assert load_file(tmp_path / "resumed/checkpoint.safetensors")
    assert "resuming after step 3 of 6" in torchrun("resumed").stderr
    assert (
        read_embedder_card(tmp_path / "resumed").sha256
        == read_embedder_card(tmp_path / "uninterrupted").sha256
    )


@pytest.mark.slow
def test_batch_not_divisible_by_world_size_is_rejected(torchrun, tmp_path):
    result = torchrun("run", **{"batch.people": 5})
    assert "error: batch.people=5 must be a multiple of world_size=2" in result.stderr
    assert not (tmp_path / "run/checkpoint.safetensors").exists()
