"""Converting a Hugging Face detector to ONNX."""

import logging
import warnings
from pathlib import Path

import torch
import transformers
from torch import Tensor, nn

from resight import telemetry
from resight.errors import ResightError


class _DetectorOutputs(nn.Module):
    def __init__(self, detector: nn.Module) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, pixel_values: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.detector(pixel_values=pixel_values)
        return outputs.logits, outputs.pred_boxes


def convert_detector(name: str, directory: Path) -> None:
    """Write `model.onnx`, `config.json` and `preprocessor_config.json`, as ONNX repositories do."""
    telemetry.disable_telemetry()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            detector = transformers.AutoModelForObjectDetection.from_pretrained(
                name, use_safetensors=True, trust_remote_code=False
            )
            processor = transformers.AutoImageProcessor.from_pretrained(
                name, trust_remote_code=False
            )
            detector.config.save_pretrained(directory)
            processor.save_pretrained(directory)
            size = dict(processor.size)
            dynamic_axes = {} if size.get("height") else {2: "height", 3: "width"}
            torch.onnx.export(
                _DetectorOutputs(detector).eval(),
                (torch.zeros(1, 3, size.get("height") or 384, size.get("width") or 640),),
                directory / "model.onnx",
                input_names=["pixel_values"],
                output_names=["logits", "pred_boxes"],
                dynamic_shapes=(dynamic_axes,),
                external_data=False,
                verbose=False,
            )
    except Exception as error:  # the hub client, transformers and torch raise unrelated types
        cause = str(error.__cause__ or error).strip().split("\n")[0]
        if "safetensors" in cause:
            raise ResightError(
                f"detector={name} has no safetensors weights, and resight loads no pickle files: "
                "choose a model that has them, or an ONNX file"
            ) from error
        raise ResightError(
            f"cannot prepare the detector {name} ({cause}): check its name and the connection to "
            "huggingface.co, or set `detector` to an ONNX file"
        ) from error
