"""The step time overhead of the MVI2P branch, and throughput against a baseline fp32 loop.

python benchmarks/training_step.py [DEVICE]

The images are random noise, because step time does not depend on their content.
"""

import sys
from collections.abc import Callable

import numpy as np
import timm
import torch
from timing import measure_seconds, print_table, run_benchmark

from resight.datasets.samples import Sample
from resight.networks.embedder import Embedder
from resight.training.data.reid import ReidTrainingData
from resight.training.engine.optimizer import build_optimizer
from resight.training.engine.step import StepRunner
from resight.training.recipe import build_recipe, read_recipe_settings
from resight.training.tasks.reid import ReidTask

IDENTITY_COUNT, BATCH_SIZE = 751, 64
DEVICE = torch.device(sys.argv[1] if len(sys.argv) > 1 else "cpu")
STEP_COUNT = 1 if DEVICE.type == "cpu" else 10  # per timing, as CUDA is asynchronous


def build_resight_steps(name: str, settings: dict[str, object]) -> Callable[[], object]:
    recipe = build_recipe(read_recipe_settings(name, settings))
    size = recipe.network.height, recipe.network.width
    samples = [
        Sample(str(index), str(index % IDENTITY_COUNT)) for index in range(2 * IDENTITY_COUNT)
    ]
    pixels = np.random.default_rng(0).integers(256, size=(len(samples), *size, 3), dtype=np.uint8)
    training_data = ReidTrainingData(
        pixels, {sample.path: row for row, sample in enumerate(samples)}, samples, [], pixels[:0]
    )
    task = ReidTask(Embedder(recipe.network), training_data, recipe, DEVICE)
    run_step = StepRunner(
        task, build_optimizer(task, task.get_pretrained_module(), recipe.optimizer), recipe
    )
    return lambda: [run_step(step_index) for step_index in range(STEP_COUNT)][-1]["loss"].item()


def build_baseline_steps() -> Callable[[], object]:
    """Return a function that runs unoptimized steps of ResNet-50 with last stride 1."""
    network = timm.create_model("resnet50", num_classes=IDENTITY_COUNT).to(DEVICE)
    network.layer4[0].conv2.stride = network.layer4[0].downsample[0].stride = (1, 1)
    optimizer = torch.optim.Adam(network.parameters())
    images, labels = (
        torch.rand(BATCH_SIZE, 3, 256, 128),
        torch.randint(IDENTITY_COUNT, (BATCH_SIZE,)),
    )

    def run_step() -> float:
        loss = torch.nn.functional.cross_entropy(network(images.to(DEVICE)), labels.to(DEVICE))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return lambda: [run_step() for _ in range(STEP_COUNT)]


def main() -> None:
    # The baseline runs first, because resight changes the allocator settings process-wide.
    baseline_s = measure_seconds(build_baseline_steps())
    rows = []
    for name in ("finetune", "mvi2p-resnet50"):
        steps = {
            str(enabled): build_resight_steps(name, {"multiview.enabled": enabled})
            for enabled in (False, True)
        }
        single_view_s, multiview_s = run_benchmark(steps, 11).values()
        rows.append(
            (
                name,
                f"{STEP_COUNT * BATCH_SIZE / multiview_s:.1f}",
                f"{multiview_s / single_view_s - 1:+.1%}",
            )
        )
    print_table(("Recipe", "Images/s", "Multi-view overhead"), *rows)
    rate = STEP_COUNT * BATCH_SIZE / baseline_s
    print(f"Baseline fp32 ResNet-50: {rate:.1f} images/s; speedup {baseline_s / multiview_s:.1f}x")
    if DEVICE.type == "cuda":
        compiled_s = measure_seconds(build_resight_steps("mvi2p-resnet50", {"compile": True}))
        rate = STEP_COUNT * BATCH_SIZE / compiled_s
        print(f"With compile: {rate:.1f} images/s, {baseline_s / compiled_s:.1f}x")


if __name__ == "__main__":
    main()
