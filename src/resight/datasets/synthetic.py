"""Synthetic person images, for the demo and the tests: no image of a real person may ship."""

import colorsys
import random
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

type Colour = tuple[int, int, int]

CROP_SIZE = (96, 192)
_SUPERSAMPLING = 3
_SKINS = ((241, 200, 170), (214, 164, 126), (168, 118, 84), (116, 78, 56))
_HAIRS = ((30, 24, 22), (74, 50, 32), (150, 110, 60), (110, 110, 112))
_TROUSERS = ((34, 36, 44), (52, 76, 124), (176, 160, 128), (110, 112, 118), (84, 58, 44))


@dataclass(frozen=True)
class _Appearance:
    """The attributes that are constant across the views of one identity."""

    skin: Colour
    hair: Colour
    shirt: Colour
    trousers: Colour
    striped: bool
    shorts: bool
    long_hair: bool
    bag: bool


def draw_synthetic_person(person: int, view: int) -> Image.Image:
    """One crop. `person` fixes the clothes; `view` the pose, the street and the light."""
    rng = random.Random(f"{person}/{view}")
    image = Image.new("RGB", (CROP_SIZE[0] * _SUPERSAMPLING, CROP_SIZE[1] * _SUPERSAMPLING))
    _draw_street(ImageDraw.Draw(image), image.size, rng)
    _draw_body(ImageDraw.Draw(image), image.size, _sample_appearance(person), rng)
    image = _simulate_camera(image.reduce(_SUPERSAMPLING), rng)
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else image


def draw_fence_occluder(image: Image.Image) -> Image.Image:
    """Cover the lower half of a crop."""
    image = image.copy()
    draw = ImageDraw.Draw(image)
    top, plank = image.height // 2, image.width // 6
    for number, left in enumerate(range(0, image.width, plank)):
        shade = 14 * (number % 2)
        corners = (left, top + shade // 4, left + plank, image.height)
        draw.rectangle(corners, (150 - shade, 108 - shade, 66 - shade), outline=(84, 58, 34))
    return image


def _simulate_camera(image: Image.Image, rng: random.Random) -> Image.Image:
    """Add blur, haze and noise. The model takes flat, sharp colour for an occluder."""
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(0.9)))
    coarse = np.random.default_rng(rng.getrandbits(32)).normal(0, 7, (48, 24)).astype("f")
    noise = np.asarray(Image.fromarray(coarse).resize(CROP_SIZE, Image.Resampling.BICUBIC))[
        ..., None
    ]
    lit = 25 + pixels * rng.uniform(0.72, 0.88) + noise
    return Image.fromarray(lit.clip(0, 255).astype(np.uint8))


def _sample_appearance(person: int) -> _Appearance:
    rng = random.Random(person)
    # Golden-ratio steps keep the hues of consecutive identities apart.
    shirt = colorsys.hsv_to_rgb(person * 0.618 % 1, 0.75, (0.85, 0.55)[person // 4 % 2])
    return _Appearance(
        skin=rng.choice(_SKINS),
        hair=rng.choice(_HAIRS),
        shirt=(round(255 * shirt[0]), round(255 * shirt[1]), round(255 * shirt[2])),
        trousers=_TROUSERS[person % len(_TROUSERS)],
        striped=person % 3 == 0,
        shorts=rng.random() < 0.35,
        long_hair=rng.random() < 0.4,
        bag=rng.random() < 0.4,
    )


def _draw_street(draw: ImageDraw.ImageDraw, size: tuple[int, int], rng: random.Random) -> None:
    width, height = size

    def sample_grey(low: int, high: int) -> Colour:
        level = rng.randint(low, high)
        return level + rng.randint(-8, 8), level + rng.randint(-6, 6), level

    horizon = round(height * rng.uniform(0.2, 0.5))
    draw.rectangle((0, 0, width, horizon), sample_grey(130, 200))
    draw.rectangle((0, horizon, width, height), sample_grey(140, 175))
    for y in range(horizon, height, height // 7):
        draw.line((0, y, width, y + rng.randint(0, 12)), sample_grey(120, 135), 3)


def _draw_body(
    draw: ImageDraw.ImageDraw, size: tuple[int, int], appearance: _Appearance, rng: random.Random
) -> None:
    """Coordinates are hundredths of the height, with x = 0 down the middle of the body."""
    unit = size[1] / 100 * rng.uniform(0.93, 1.0)
    center_x = size[0] * rng.uniform(0.45, 0.55)

    def to_pixels(*coordinates: float) -> list[float]:
        return [value * unit + center_x * (axis % 2 == 0) for axis, value in enumerate(coordinates)]

    def draw_limb(colour: Colour, thickness: float, *points: float) -> None:
        draw.line(to_pixels(*points), colour, round(thickness * unit))
        for x, y in zip(points[::2], points[1::2], strict=True):
            radius = thickness / 2
            draw.ellipse(to_pixels(x - radius, y - radius, x + radius, y + radius), colour)

    for side in (-1, 1):
        stride = side * rng.uniform(3, 10)
        knee = (side * 4.5 + stride) / 2, 73
        draw_limb(
            appearance.skin if appearance.shorts else appearance.trousers, 6, *knee, stride, 92
        )
        draw_limb(appearance.trousers, 8, side * 4.5, 53, knee[0], knee[1] - 3)
        draw_limb((40, 38, 38), 4.5, stride - 1, 95, stride + 3, 95)
        swing = side * rng.uniform(11, 16)
        draw_limb(appearance.skin, 4, side * 12.5, 34, swing, 52)
        draw_limb(appearance.shirt, 5.5, side * 9, 23, side * 12.5, 34)
    draw_limb(appearance.skin, 4.5, 0, 14, 0, 20)
    draw.rounded_rectangle(to_pixels(-9.5, 19.5, 9.5, 53), 3 * unit, appearance.shirt)
    if appearance.striped:
        for y in range(25, 51, 6):
            draw.rectangle(to_pixels(-9.5, y, 9.5, y + 2.2), (236, 236, 232))
    if appearance.bag:
        draw_limb((52, 40, 34), 1.4, -7, 20.5, 9, 47)
        draw.rounded_rectangle(to_pixels(6, 45, 16, 56), unit, (66, 48, 38))
    draw.rounded_rectangle(
        to_pixels(-6, 3, 6, 22 if appearance.long_hair else 13), 5 * unit, appearance.hair
    )
    draw.ellipse(to_pixels(-4.6, 6.5, 4.6, 17.5), appearance.skin)
