"""Random operations against a plain model: no label is lost, and nothing forgotten is found."""

import itertools
import shutil

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from PIL import Image

import resight
from resight.ops.boxes import Detection

DIRECTORIES = st.sampled_from(["inbox", "archive", "inbox/old"])
NAMES = st.sampled_from(["Ann", "Bo", "Zoë"])
SCENE_BOXES = [Detection((0, 0, 16, 64)), Detection((16, 0, 32, 64))]


class GalleryMachine(RuleBasedStateMachine):
    """A file's name is its content's key and a serial number, so an entry reveals its content."""

    def __init__(self, gallery, root, serial_numbers):
        super().__init__()
        self.gallery, self.serial_numbers = gallery, serial_numbers
        self.root = root / str(next(serial_numbers))
        self.files = []
        self.cameras = {}  # by the key of each source in the gallery
        self.names = set()  # of (key, name)
        self.forgotten = set()  # of (key, box)
        for directory in ("inbox", "inbox", "archive"):
            self.create_file(directory)

    def teardown(self):
        resight.forget(self.gallery, path="/")

    def build_path(self, directory, key):
        (self.root / directory).mkdir(parents=True, exist_ok=True)
        return self.root / directory / f"k{key}-{next(self.serial_numbers)}.png"

    def read_entries(self):
        """Return (id, key, entry) for everything that a search finds."""
        hits = resight.search(np.zeros((64, 32, 3), np.uint8), self.gallery, top=999)
        return sorted(((hit.id, get_key(hit.path), hit) for hit in hits), key=lambda row: row[0])

    def remove_source(self, key):
        self.cameras.pop(key, None)
        self.names = {label for label in self.names if label[0] != key}

    @rule(directory=DIRECTORIES)
    def create_file(self, directory):
        key = next(self.serial_numbers)
        pixels = np.random.default_rng(key).integers(256, size=(64, 32, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(path := self.build_path(directory, key))
        self.files.append(path)

    @rule(data=st.data(), directory=DIRECTORIES, is_move=st.booleans())
    def move_or_copy_file(self, data, directory, is_move):
        source = data.draw(st.sampled_from(self.files))
        self.files.append(shutil.copy(source, self.build_path(directory, get_key(source))))
        if is_move:
            self.files.remove(source)
            source.unlink()

    @rule(
        data=st.data(),
        detect=st.booleans(),
        reprocess=st.booleans(),
        is_upload=st.booleans(),
        camera=st.sampled_from([None, None, "door", "yard"]),
    )
    def index_files(self, data, detect, reprocess, is_upload, camera):
        paths = data.draw(st.lists(st.sampled_from(self.files), min_size=1, unique=True))
        sources = [resight.Upload(p.name, p.read_bytes()) for p in paths] if is_upload else paths
        resight.index(sources, self.gallery, detect=detect, reprocess=reprocess, camera=camera)
        for key in set(map(get_key, paths)):
            is_excluded = any(key == forgotten_key for forgotten_key, _ in self.forgotten)
            if key in self.cameras or not is_excluded:
                self.cameras[key] = camera or self.cameras.get(key)

    @precondition(lambda self: self.cameras)
    @rule(data=st.data(), name=NAMES)
    def name_entry(self, data, name):
        entries = self.read_entries()
        entry_id, key, entry = data.draw(st.sampled_from(entries))
        self.gallery.name([entry_id], name)
        if sum((k, e.person) == (key, entry.person) for _, k, e in entries) == 1:
            self.names.discard((key, entry.person))
        self.names.add((key, name))

    @precondition(lambda self: self.names)
    @rule(data=st.data())
    def forget_person(self, data):
        _, name = data.draw(st.sampled_from(sorted(self.names)))
        entries = self.read_entries()
        resight.forget(self.gallery, person=name)
        self.forgotten |= {(key, e.box_xyxy) for _, key, e in entries if e.person == name}
        self.names = {label for label in self.names if label[1] != name}
        for key in set(self.cameras) - {key for _, key, e in entries if e.person != name}:
            self.remove_source(key)

    @rule(data=st.data())
    def forget_file(self, data):
        path = data.draw(st.sampled_from(self.files))
        resight.forget(self.gallery, path=path)
        self.remove_source(get_key(path))

    @invariant()
    def check_entries_match_model(self):
        entries = self.read_entries()
        assert {(key, entry.camera) for _, key, entry in entries} == set(self.cameras.items())
        assert {(key, entry.person) for _, key, entry in entries if entry.person} == self.names
        assert self.forgotten.isdisjoint((key, entry.box_xyxy) for _, key, entry in entries)
        assert len({(key, entry.box_xyxy) for _, key, entry in entries}) == len(entries)

    @rule()
    def reembed_gallery(self):
        resight.index([], self.gallery, reembed=True)


def get_key(path):
    return int(str(path).rpartition("/k")[2].partition("-")[0])


def test_random_operations_match_the_model(location, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(resight.Scanning, "detect", lambda *_: SCENE_BOXES)
    serial_numbers = itertools.count()
    with resight.Gallery(location, create=True, model=tiny_model) as gallery:
        run_state_machine_as_test(
            lambda: GalleryMachine(gallery, tmp_path, serial_numbers),
            settings=settings(
                max_examples=12, stateful_step_count=30, suppress_health_check=list(HealthCheck)
            ),
        )
