"""DMF: double-line multi-scale fusion, which finds the salient object or the visible person.

Equation numbers are the paper's. Layer sizes that it omits are taken from NLDF, which it extends.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from resight.errors import ResightError
from resight.model_card import SegmenterArchitecture
from resight.networks.backbones import Standardize, create_backbone

_GLOBAL_MAP_SIZE = 11  # three unpadded convolutions (5, 5, 3) reduce this size to 1x1


class MultiLevelBackbone(nn.Module):
    """Maps (batch, 3, height, width) RGB in 0..255 to feature maps, finest first."""

    def __init__(self, name: str, level_count: int, *, pretrained: bool) -> None:
        super().__init__()
        self.net = create_backbone(name, pretrained, features_only=True)
        self.standardize = Standardize(self.net)
        strides = self.net.feature_info.reduction()
        if strides[-level_count:] != [2**level for level in range(6 - level_count, 6)]:
            raise ResightError(
                f"network.levels={level_count} requires strides that double up to 32, but "
                f"network.backbone={name!r} has strides {strides}: "
                "lower network.levels, or use a convolutional backbone"
            )
        self.is_vgg = name.startswith("vgg")
        channels: list[int] = self.net.feature_info.channels()
        self.channels = (channels[:-1] if self.is_vgg else channels)[-level_count:]

    def forward(self, images: Tensor) -> list[Tensor]:
        feature_maps: list[Tensor] = self.net(self.standardize(images))
        if self.is_vgg:  # timm returns each block before pooling, and the last after it too
            feature_maps = [functional.max_pool2d(block, 2) for block in feature_maps[:-1]]
        return feature_maps[-len(self.channels) :]


class DoubleLine(nn.Module):
    """Equation 1: a convolution, concatenated with its difference from its 3x3 local mean.

    With `enabled=False`, it is a single convolution with the same number of output channels.
    """

    def __init__(self, in_channels: int, channels: int, enabled: bool) -> None:
        super().__init__()
        self.enabled = enabled
        self.convolution = _build_conv_block(in_channels, channels if enabled else 2 * channels)

    def forward(self, x: Tensor) -> Tensor:
        x = self.convolution(x)
        if not self.enabled:
            return x
        local_mean = functional.avg_pool2d(x, 3, stride=1, padding=1, count_include_pad=False)
        return torch.cat([x, x - local_mean], dim=1)


class Fusion(nn.Module):
    """Equation 2: add the deconvolved coarser level, then convolve the sum."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.deconvolution = nn.ConvTranspose2d(channels, channels, 2, stride=2, bias=False)
        self.convolution = _build_conv_block(channels, channels)

    def forward(self, lines: Tensor, coarser: Tensor) -> Tensor:
        fused: Tensor = self.convolution(lines + self.deconvolution(coarser))
        return fused


class Dmf(nn.Module):
    """Backbone -> a double line per level -> top-down fusion -> two logits per pixel."""

    def __init__(self, architecture: SegmenterArchitecture, *, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        self.backbone = MultiLevelBackbone(
            architecture.backbone, architecture.levels, pretrained=pretrained
        )
        channels, level_channels = architecture.channels, self.backbone.channels
        self.lines = nn.ModuleList(
            DoubleLine(in_channels, channels, architecture.double_line)
            for in_channels in level_channels
        )
        self.fusions = nn.ModuleList(
            Fusion(2 * channels) for _ in level_channels[1:] if architecture.fusion
        )
        # Without fusion each level has its own score layer, so that the ablation uses all levels.
        score_layer_count = 1 if architecture.fusion else len(level_channels)
        self.local_scores = nn.ModuleList(
            nn.Conv2d(2 * channels, 2, 1) for _ in range(score_layer_count)
        )
        self.global_score = _build_global_head(level_channels[-1], channels, self.backbone.is_vgg)

    def forward(self, images: Tensor) -> Tensor:
        """(batch, 3, height, width) RGB in 0..255 -> (batch, 2, height, width) logits.

        Class 1 is the object.
        """
        feature_maps = self.backbone(images)
        levels = [line(level) for line, level in zip(self.lines, feature_maps, strict=True)]
        for fusion in self.fusions:
            coarser = levels.pop()
            levels[-1] = fusion(levels[-1], coarser)
        # Summing the global and local logits equals one 1x1 convolution of their concatenation.
        logits: Tensor = self.global_score(feature_maps[-1]).float()
        for score, level in zip(self.local_scores, levels, strict=True):
            logits = logits + functional.interpolate(
                score(level).float(), images.shape[2:], mode="bilinear"
            )
        return logits


def _build_conv_block(in_channels: int, out_channels: int) -> nn.Sequential:
    """Build conv, batch norm and ReLU. The paper has no batch norm; it speeds up convergence."""
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(),
    )


def _build_global_head(in_channels: int, channels: int, use_large_kernels: bool) -> nn.Sequential:
    """Build the layers that map the coarsest feature map to (batch, 2, 1, 1) logits."""
    if not use_large_kernels:  # the 5x5 kernels would dominate a light backbone's size
        layers = [nn.AdaptiveAvgPool2d(1), nn.Conv2d(in_channels, channels, 1), nn.ReLU()]
    else:
        layers = [nn.Upsample(_GLOBAL_MAP_SIZE, mode="bilinear")]
        for layer_channels, kernel_size in ((in_channels, 5), (channels, 5), (channels, 3)):
            layers += [nn.Conv2d(layer_channels, channels, kernel_size), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(channels, 2, 1))
