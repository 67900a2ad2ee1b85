"""The rows of each table: what to train, and what the paper reports for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

# By dataset: Rank-1 and mAP, or max F and MAE.
type Published = Mapping[str, tuple[float, float | None]]

_DUKE, _P_DUKE, _REID = "Occluded-Duke", "P-Duke", "Occluded-REID"
_MARKET, _MSMT = "Market-1501", "MSMT17"


@dataclass(frozen=True)
class TableRow:
    label: str
    run: str = ""  # the run directory, shared between tables; empty for a quoted baseline
    recipe: str = "mvi2p-resnet50"
    settings: Mapping[str, object] = field(default_factory=dict)
    published: Published = field(default_factory=dict)


def _build_full_model_row(label: str) -> TableRow:
    published = {
        _DUKE: (68.2, 55.6),
        _P_DUKE: (91.5, 79.0),
        _REID: (85.5, 77.4),
        _MARKET: (95.2, 87.0),
        _MSMT: (80.4, 56.4),
    }
    return TableRow(label, "mvi2p", published=published)


def _build_variant_row(
    label: str, run: str, published: Published | None = None, **multiview: object
) -> TableRow:
    settings = {f"multiview.{name}": value for name, value in multiview.items()}
    return TableRow(label, run, settings=settings, published=published or {})


def _build_released_row(
    label: str, run: str, published: Published, **multiview: object
) -> TableRow:
    return replace(_build_variant_row(label, run, published, **multiview), recipe="mvi2p-released")


def _build_light_dmf_row(label: str, run: str, **network: object) -> TableRow:
    return TableRow(
        label, run, "dmf-light", {f"network.{k}": value for k, value in network.items()}
    )


_IBN = {
    _DUKE: (68.6, 57.3),
    _P_DUKE: (91.9, 80.9),
    _REID: (88.0, 81.7),
    _MARKET: (95.3, 87.9),
    _MSMT: (83.9, 61.4),
}
# The strongest baselines in the MVI2P paper's tables 2 to 5.
_BASELINES: Mapping[str, Published] = {
    "RFCnet": {_DUKE: (63.9, 54.5)},
    "OPR-DAAO": {_DUKE: (66.2, 55.4)},
    "FED": {_DUKE: (68.1, 56.4)},
    "PGFA": {_DUKE: (51.4, 37.3), _P_DUKE: (85.7, 72.4), _MARKET: (91.2, 76.8)},
    "ISP": {_DUKE: (62.8, 52.3), _P_DUKE: (89.0, 74.7)},
    "Teacher-S": {_REID: (73.7, None)},
    "IGOAS": {_DUKE: (60.1, 49.4), _REID: (81.1, None), _MARKET: (93.4, 84.1)},
    "BagTricks": {_MARKET: (94.5, 85.9), _MSMT: (74.1, 50.2)},
    "DGNet": {_MARKET: (94.8, 86.0), _MSMT: (77.2, 52.3)},
    "OSNet": {_MARKET: (94.8, 84.9), _MSMT: (78.7, 52.9)},
}

REID_TABLES: Mapping[str, tuple[TableRow, ...]] = {
    "main": (
        *(TableRow(name, published=published) for name, published in _BASELINES.items()),
        _build_full_model_row("MVI2P, ResNet-50"),
        TableRow("MVI2P, ResNet-50-IBN", "mvi2p-ibn", "mvi2p-ibn", published=_IBN),
    ),
    # The published figures come from the authors' code, whose loss differs from the paper's text.
    "ablation": (
        _build_variant_row("Baseline", "baseline", {_DUKE: (51.3, 43.9)}, enabled=False),
        _build_released_row(
            "+ propagation", "released-ip", {_DUKE: (62.0, 52.8)}, localize=False, quantify=False
        ),
        _build_released_row(
            "+ localization", "released-ip-l", {_DUKE: (64.9, 54.3)}, quantify=False
        ),
        _build_released_row("+ quantification", "mvi2p-released", {_DUKE: (68.2, 55.6)}),
    ),
    "lambda": tuple(
        _build_full_model_row("0.007")
        if weight == 0.007
        else _build_variant_row(f"{weight}", f"lambda-{weight}", weight=weight)
        for weight in (0, 0.001, 0.003, 0.007, 0.02, 0.056)
    ),
    "views": (
        _build_variant_row("2", "views-2", views=2),
        _build_full_model_row("4"),
        _build_variant_row("8", "views-8", views=8),
    ),
    "released": (
        _build_full_model_row("The paper's text"),
        _build_variant_row("View weights as shares", "share", view_weights="share"),
        _build_variant_row("One norm per batch", "batch-norm", norm="batch"),
        _build_variant_row("Leading targets", "leading", targets="leading"),
        TableRow("All three: the released code", "mvi2p-released", "mvi2p-released"),
    ),
}
SWEEP_PARAMETERS = {"lambda": "lambda", "views": "M"}

MASK_TABLES: Mapping[str, tuple[TableRow, ...]] = {
    "dmf": (
        TableRow("DCL", published={"ECSSD": (0.890, 0.088)}),
        TableRow("NLDF", published={"ECSSD": (0.905, 0.063)}),
        TableRow("U2-Net", published={"ECSSD": (0.951, 0.033)}),
        TableRow("DMF", "dmf", "dmf-vgg16"),
    ),
    "dmf-ablation": (
        _build_light_dmf_row("Neither block", "light-plain", double_line=False, fusion=False),
        _build_light_dmf_row("Double line", "light-double-line", fusion=False),
        _build_light_dmf_row("Fusion", "light-fusion", double_line=False),
        _build_light_dmf_row("Both", "light"),
    ),
}
