"""Rendering an image with its mask."""

from PIL import Image, ImageDraw

from resight.type_aliases import Box

_TINT, _OUTLINE = (0, 224, 112), (255, 210, 31)
_OPACITY = 0.45


def draw_overlay(image: Image.Image, mask: Image.Image, box_xyxy: Box) -> Image.Image:
    """Tint what the mask covers, and outline the box."""
    overlay = image.copy()
    overlay.paste(_TINT, mask=mask.point(lambda level: round(level * _OPACITY)))
    left, top, right, bottom = box_xyxy
    thickness = 1 + max(image.size) // 400
    ImageDraw.Draw(overlay).rectangle((left, top, right - 1, bottom - 1), None, _OUTLINE, thickness)
    return overlay


def create_cutout(image: Image.Image, mask: Image.Image) -> Image.Image:
    """Return RGBA. Transparent pixels are zeroed, so that the file holds no bystanders."""
    cutout = Image.new("RGB", image.size)
    cutout.paste(image, mask=mask.point(lambda level: 255 * (level > 0)))
    cutout.putalpha(mask)
    return cutout
