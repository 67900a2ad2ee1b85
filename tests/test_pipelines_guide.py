"""The Python examples of docs/pipelines.md run as written."""

import re

import cv2
import numpy as np
from helpers import REPOSITORY_ROOT
from PIL import Image

import resight
from resight.datasets.synthetic import draw_synthetic_person

BOXES = np.array([(20, 16, 84, 144), (200, 16, 264, 144)], np.float32)


def test_examples_embed_track_and_find_the_person(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    people = [draw_synthetic_person(identity, 0).resize((64, 128)) for identity in range(2)]
    people[1].save("query.jpg")
    scene = Image.new("RGB", (320, 160), "grey")
    for person, box in zip(people, BOXES.astype(int).tolist(), strict=True):
        scene.paste(person, box[:2])
    video = cv2.VideoWriter("door.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 10, scene.size)
    for _ in range(4):
        video.write(cv2.cvtColor(np.asarray(scene), cv2.COLOR_RGB2BGR))
    video.release()

    guide = (REPOSITORY_ROOT / "docs/pipelines.md").read_text("utf-8")
    opencv, supervision = results = [{}, {}]
    for code, names in zip(re.findall(r"```python\n(.*?)```", guide, re.S), results, strict=True):
        names["detect"] = lambda frame: (BOXES, np.full(2, 0.9))
        exec(code, names)

    assert (opencv["embeddings"] * model.embed(people)).sum(1).min() > 0.9
    assert [hit.id for hit in supervision["hits"]] == supervision["ids"][::-1]
    with resight.Gallery("door-gallery") as gallery:
        assert gallery.cameras() == {"door": 2}
        thumbnail = np.asarray(gallery.picture(supervision["ids"][1]), float)
    assert np.abs(thumbnail - np.asarray(people[1])).mean() < 10
