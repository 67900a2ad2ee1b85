"""Inference runtimes: OpenVINO on the CPU, PyTorch on CUDA."""
