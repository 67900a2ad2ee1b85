"""The optimizer and its learning-rate schedule."""

import torch
from timm.optim import param_groups_layer_decay
from torch import nn

from resight.training.recipe import OptimizerConfig


def build_optimizer(
    network: nn.Module, backbone: nn.Module, settings: OptimizerConfig
) -> torch.optim.Adam:
    """Build Adam or AdamW for `network`; each parameter group stores its `peak_lr`.

    `backbone` is the timm model inside `network`. Its first `settings.frozen` layers are frozen,
    and the others get layer-wise learning-rate decay, which preserves pretrained features.
    """
    parameterized_layers = [
        layer for layer in backbone.modules() if list(layer.parameters(recurse=False))
    ]
    for layer in parameterized_layers[: settings.frozen]:
        for parameter in layer.parameters(recurse=False):
            parameter.requires_grad_(False)
    # AdamW excludes norms and biases; Adam decays every parameter, as the MVI2P paper does.
    decoupled = settings.name == "adamw"
    layers = param_groups_layer_decay(backbone, weight_decay=1, layer_decay=settings.layer_decay)
    max_lr_scale = max(layer["lr_scale"] for layer in layers) if layers else 1
    groups = [
        (layer["params"], settings.lr * layer["lr_scale"] / max_lr_scale, layer["weight_decay"] > 0)
        for layer in layers
    ]
    backbone_parameters = set(backbone.parameters())
    groups += [
        ([parameter], settings.head_lr, parameter.ndim > 1)
        for parameter in network.parameters()
        if parameter.requires_grad and parameter not in backbone_parameters
    ]
    return torch.optim.Adam(
        [
            {
                "params": parameters,
                "peak_lr": peak_lr,
                "weight_decay": settings.weight_decay if has_weight_decay or not decoupled else 0.0,
            }
            for parameters, peak_lr, has_weight_decay in groups
        ],
        decoupled_weight_decay=decoupled,
        fused=True,
    )


def compute_lr_factor(step: int, step_count: int, settings: OptimizerConfig) -> float:
    """Return the learning rate at the zero-based `step` as a fraction of its peak."""
    progress = step / step_count
    if progress < settings.warmup:
        return 0.01 + 0.99 * progress / settings.warmup
    if settings.schedule == "steps":
        return 0.1 ** sum(progress >= milestone for milestone in settings.milestones)
    return (1 - progress) / (1 - settings.warmup)
