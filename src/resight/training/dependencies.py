"""Checking that the `train` extra is installed."""

from resight import telemetry
from resight.errors import require_extra


def require_train_extra(purpose: str) -> None:
    """Raise unless the `train` extra is installed. Call it before importing torch."""
    modules = ("torch", "timm", "onnx", "onnxscript", "tomli_w", "matplotlib", "tensorboardX")
    require_extra("train", purpose, *modules)
    telemetry.disable_telemetry()
