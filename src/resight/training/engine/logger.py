"""Per-epoch metrics, written as JSON lines and as TensorBoard events."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tensorboardX import SummaryWriter

from resight.io.atomic import remove_path, write_atomically
from resight.training.engine.checkpoint import History

METRICS_FILENAME = "metrics.jsonl"
TENSORBOARD_DIRECTORY = "tensorboard"


def read_history(directory: Path) -> History:
    return [json.loads(line) for line in (directory / METRICS_FILENAME).read_text().splitlines()]


@contextmanager
def open_epoch_logger(
    directory: Path, completed_epochs: History
) -> Iterator[Callable[[History], None]]:
    """Yield a function to call with the history after each epoch.

    The logs are rewritten from `completed_epochs`, because an interrupted run may have logged
    epochs after its last checkpoint.
    """
    remove_path(directory / TENSORBOARD_DIRECTORY)
    logged_count = 0

    def write_history(history: History) -> None:
        nonlocal logged_count
        with write_atomically(directory / METRICS_FILENAME) as temporary_path:
            temporary_path.write_text("".join(json.dumps(record) + "\n" for record in history))
        for record in history[logged_count:]:
            for name in record.keys() - {"epoch", "step"}:
                writer.add_scalar(name, record[name], record["epoch"])
        logged_count = len(history)
        writer.flush()

    with SummaryWriter(str(directory / TENSORBOARD_DIRECTORY)) as writer:
        write_history(completed_epochs)
        yield write_history
