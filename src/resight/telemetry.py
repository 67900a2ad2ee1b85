"""OpenVINO and the Hugging Face client report usage by default. Nothing may leave the machine."""

import os


def disable_telemetry() -> None:
    """Call before importing either. It affects this process only, and writes no settings."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # transformers would ask an outside service to convert a repository that has only .bin weights.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
