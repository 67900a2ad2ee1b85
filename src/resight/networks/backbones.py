"""Any timm model as a function from images to a feature map."""

from typing import Any

import timm
import torch
from timm.models import PretrainedCfg, ResNet
from torch import Tensor, nn

from resight.errors import ResightError
from resight.model_card import EmbedderArchitecture


class Standardize(nn.Module):
    """Normalizes RGB in 0..255 with the mean and standard deviation of `net`'s pretraining."""

    mean: Tensor
    std: Tensor

    def __init__(self, net: Any) -> None:
        super().__init__()
        for statistic in ("mean", "std"):
            values = net.pretrained_cfg[statistic]
            self.register_buffer(statistic, 255 * Tensor(values).view(1, 3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


class Backbone(Standardize):
    """(batch, 3, height, width) RGB in 0..255 -> (batch, channels, rows, columns).

    A vision transformer's patch tokens are its map; its class and register tokens are dropped.
    """

    def __init__(
        self,
        architecture: EmbedderArchitecture,
        *,
        pretrained: bool,
        dynamic_size: bool = False,
    ) -> None:
        """With `dynamic_size`, a transformer resamples its position embeddings to each input."""
        name, size = architecture.backbone, (architecture.height, architecture.width)
        options: dict[str, object] = {}
        if get_pretrained_config(name).fixed_input_size:
            options |= {"img_size": size} | ({"dynamic_img_size": True} if dynamic_size else {})
        net = create_backbone(name, pretrained, num_classes=0, **options)
        super().__init__(net)
        self.net = net
        self.channels: int = self.net.num_features
        if isinstance(self.net, ResNet):
            _remove_last_stride(self.net)
        if architecture.instance_norm:
            if not isinstance(self.net, ResNet):
                raise ResightError(
                    f"network.instance_norm=true requires a ResNet, got network.backbone={name!r}"
                )
            for block in (*self.net.layer1, *self.net.layer2, *self.net.layer3):
                block.bn1 = InstanceBatchNorm(block.bn1)

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.net.forward_features(super().forward(images))
        if features.ndim == 3:
            patches = features[:, getattr(self.net, "num_prefix_tokens", 0) :]
            row_count = images.shape[2] // self.net.patch_embed.patch_size[0]
            return torch.unflatten(patches, 1, (row_count, -1)).permute(0, 3, 1, 2)
        if getattr(self.net, "output_fmt", "NCHW") == "NHWC":
            return features.permute(0, 3, 1, 2)
        return features


class InstanceBatchNorm(nn.Module):
    """IBN-a (Pan et al. 2018): instance norm on half the channels, batch norm on the rest.

    Parameters are copied from `batch_norm`. `IN` and `BN` are the keys of the published weights.
    """

    def __init__(self, batch_norm: nn.BatchNorm2d) -> None:
        super().__init__()
        self.split = batch_norm.num_features // 2
        self.IN = nn.InstanceNorm2d(self.split, affine=True)
        self.BN = nn.BatchNorm2d(batch_norm.num_features - self.split)
        state = batch_norm.state_dict()
        self.IN.load_state_dict({name: state[name][: self.split] for name in ("weight", "bias")})
        self.BN.load_state_dict({k: v[self.split :] if v.ndim else v for k, v in state.items()})

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.IN(x[:, : self.split]), self.BN(x[:, self.split :])], dim=1)


def get_pretrained_config(name: str) -> PretrainedCfg:
    """Return timm's preprocessing, input size and licence for the backbone `name`."""
    if not timm.is_model(name) or ("." in name and name not in timm.list_pretrained()):
        raise ResightError(
            f"network.backbone={name!r} is not a timm model: see timm.list_pretrained()"
        )
    return timm.get_pretrained_cfg(name) or PretrainedCfg()


def create_backbone(name: str, pretrained: bool, **options: object) -> Any:
    """Call `timm.create_model`, and convert any failure to `ResightError`."""
    get_pretrained_config(name)  # raises for an unknown name
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except Exception as error:  # huggingface_hub, timm and torch share no exception type
        cause = str(error).strip().split("\n")[0]
        hint = "check the connection to huggingface.co" if pretrained else "use another model"
        raise ResightError(f"cannot build network.backbone={name!r} ({cause}): {hint}") from error


def _remove_last_stride(resnet: Any) -> None:
    """Set the stride of `layer4` to 1, which doubles the feature map's height and width."""
    for module in resnet.layer4[0].modules():
        if isinstance(module, nn.Conv2d):
            module.stride = (1, 1)
        elif isinstance(module, nn.AvgPool2d):
            module.kernel_size = module.stride = 1
