"""Videos of synthetic people on a black background, and a detector that thresholds on it."""

from fractions import Fraction
from functools import cache

import av
import numpy as np
from PIL import Image
from scipy import ndimage

from resight.datasets.synthetic import draw_synthetic_person
from resight.ops.boxes import Detection

SIZE = (480, 240)
PERSON_TOP = 24
_draw_cached_person = cache(draw_synthetic_person)


def draw_scene(*placements, size=SIZE):
    """`placements` holds (identity, left) pairs."""
    image = Image.new("RGB", size)
    for identity, left in placements:
        image.paste(_draw_cached_person(identity, 0), (round(left), PERSON_TOP))
    return image


def detect_on_black_background(_, image, min_confidence=None):
    foreground = ndimage.binary_opening(np.asarray(image).max(2) > 14, np.ones((5, 5)))
    regions = ndimage.find_objects(ndimage.label(foreground)[0])
    return [
        Detection((x.start, y.start, x.stop, y.stop)) for y, x in regions if y.stop - y.start > 50
    ]


def write_video(
    path, draw_frame, times, *, codec="libx264", rate=10, rotation=0, first_s=0, **options
):
    """`draw_frame(t)` gives the upright image at each of `times`, stored to need `rotation`."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=rate)
        encoder = stream.codec_context
        encoder.width, encoder.height = draw_frame(0).rotate(-rotation, expand=True).size
        encoder.pix_fmt = "yuv444p" if encoder.width % 2 else "yuv420p"
        encoder.bit_rate = 2_000_000
        if rotation:
            stream.set_display_rotation(rotation)
        for time_s in times:
            frame = av.VideoFrame.from_image(draw_frame(time_s).rotate(-rotation, expand=True))
            frame.pts, frame.time_base = round((first_s + time_s) * rate), Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def generate_frame_times(seconds):
    return np.arange(10 * seconds) / 10
