import json

import pytest
import torch
from helpers import TINY_REID_SETTINGS

import resight
from resight.training.engine import step

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]


def test_cuda_graph_matches_eager_steps(synthetic_dataset, tmp_path, monkeypatch):
    def train_and_read_losses(name):
        settings = TINY_REID_SETTINGS | {
            "epochs": 8,
            "optimizer.lr": 1e-3,
            "optimizer.head_lr": 1e-2,
        }
        resight.train(synthetic_dataset, tmp_path / name, settings=settings, device="cuda")
        records = (tmp_path / name / "metrics.jsonl").read_text().splitlines()[1:]
        return [json.loads(record)["loss"] for record in records]

    graph_losses = train_and_read_losses("graph")
    monkeypatch.setattr(step, "CudaGraphStep", lambda update: update)
    assert graph_losses == pytest.approx(train_and_read_losses("eager"), rel=0.02)


def test_cuda_inference_matches_cpu(synthetic_dataset):
    cpu, gpu = (resight.embed(synthetic_dataset, device=d).embeddings for d in ("cpu", "cuda"))
    assert (cpu * gpu).sum(1).min() > 0.95
    cpu, gpu = (resight.segment(synthetic_dataset, device=d)[0].mask > 127 for d in ("cpu", "cuda"))
    assert (cpu == gpu).mean() > 0.99
