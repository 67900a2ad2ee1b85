"""A one-class anchor-free detector: a backbone, a path-aggregation neck and a head per level."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from resight.errors import ResightError
from resight.model_card import DetectorArchitecture
from resight.networks.backbones import Standardize, create_backbone

STRIDES = (8, 16, 32)
MAX_LOG_DISTANCE = 4
# A score of 0.01, and a box of 4 by 6.6 strides: left, top, right, bottom.
_INITIAL_BIAS = (-4.6, 0.7, 1.2, 0.7, 1.2)


class FeaturePyramid(nn.Module):
    """(batch, 3, height, width) RGB in 0..255 -> the backbone's feature maps at `STRIDES`."""

    def __init__(self, name: str, *, pretrained: bool) -> None:
        super().__init__()
        self.net = create_backbone(name, pretrained, features_only=True)
        self.standardize = Standardize(self.net)
        strides = tuple(self.net.feature_info.reduction())
        if strides[-len(STRIDES) :] != STRIDES:
            raise ResightError(
                f"network.backbone={name!r} has strides {strides}: expected to end in {STRIDES}"
            )
        self.channels: list[int] = self.net.feature_info.channels()[-len(STRIDES) :]

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.net(self.standardize(images))[-len(STRIDES) :]


class PersonDetector(nn.Module):
    """Predicts a score and a box for each cell of three feature maps."""

    def __init__(self, architecture: DetectorArchitecture, *, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        self.backbone = FeaturePyramid(architecture.backbone, pretrained=pretrained)
        width = architecture.channels
        self.lateral = nn.ModuleList(
            _build_conv(in_channels, width) for in_channels in self.backbone.channels
        )
        self.top_down = nn.ModuleList([_build_separable_conv(width), _build_conv(width, width, 3)])
        self.downsample = nn.ModuleList(_build_separable_conv(width, stride=2) for _ in range(2))
        self.bottom_up = nn.ModuleList(_build_conv(width, width, 3) for _ in range(2))
        self.heads = nn.ModuleList(_build_head(width) for _ in STRIDES)

    def forward(self, images: Tensor) -> Tensor:
        """Map (batch, 3, height, width) RGB in 0..255, sides multiples of 32, to (batch, cells, 5).

        The five values are a logit, and the log distances, in strides, from the cell's centre to
        the box's left, top, right and bottom.
        """
        features = zip(self.lateral, self.backbone(images), strict=True)
        p3, p4, p5 = (conv(feature_map) for conv, feature_map in features)
        p4 = self.top_down[1](p4 + _upsample(p5))
        p3 = self.top_down[0](p3 + _upsample(p4))
        p4 = self.bottom_up[0](p4 + self.downsample[0](p3))
        p5 = self.bottom_up[1](p5 + self.downsample[1](p4))
        outputs = [head(x).flatten(2) for head, x in zip(self.heads, (p3, p4, p5), strict=True)]
        return torch.cat(outputs, dim=2).transpose(1, 2)


def build_anchors(height: int, width: int) -> Tensor:
    """Return (cells, 3): each cell's centre x, centre y and stride, in input pixels."""
    levels = []
    for stride in STRIDES:
        rows, columns = torch.arange(height // stride), torch.arange(width // stride)
        y, x = torch.meshgrid(rows + 0.5, columns + 0.5, indexing="ij")
        levels.append(stride * torch.stack([x, y, torch.ones_like(x)], dim=-1).flatten(0, 1))
    return torch.cat(levels)


def decode_boxes(outputs: Tensor, anchors: Tensor) -> Tensor:
    """Convert the detector's (batch, cells, 5) outputs to (batch, cells, 4) xyxy boxes."""
    distances = outputs[..., 1:].clamp(max=MAX_LOG_DISTANCE).exp() * anchors[:, 2:]
    centers = anchors[:, :2]
    return torch.cat([centers - distances[..., :2], centers + distances[..., 2:]], dim=-1)


def _upsample(feature_map: Tensor) -> Tensor:
    return functional.interpolate(feature_map, scale_factor=2.0).to(feature_map.dtype)


def _build_conv(
    in_channels: int, out_channels: int, kernel_size: int = 1, stride: int = 1, groups: int = 1
) -> nn.Sequential:
    conv = nn.Conv2d(
        in_channels, out_channels, kernel_size, stride, kernel_size // 2, groups=groups, bias=False
    )
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


def _build_separable_conv(width: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(_build_conv(width, width, 5, stride, width), _build_conv(width, width))


def _build_head(width: int) -> nn.Sequential:
    prediction = nn.Conv2d(width, len(_INITIAL_BIAS), 1)
    nn.init.normal_(prediction.weight, std=0.01)
    prediction.bias = nn.Parameter(torch.tensor(_INITIAL_BIAS))
    return nn.Sequential(_build_separable_conv(width), _build_separable_conv(width), prediction)
