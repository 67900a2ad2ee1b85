import pytest
from synthetic_videos import (
    draw_scene,
    generate_frame_times,
    write_video,
)
from web_server import run_server

import resight


@pytest.fixture(autouse=True)
def use_simple_detector(simple_detector):
    """Every web test detects the synthetic people by their black background."""


@pytest.fixture
def populated_gallery(gallery, synthetic_dataset):
    """People 0 to 4 at the door on 1 May, and 5 to 9 in the yard on 2 May."""
    directories = sorted(synthetic_dataset.iterdir())
    resight.index(directories[:5], gallery, camera="door", time="2026-05-01T12:00")
    resight.index(directories[5:], gallery, camera="yard", time="2026-05-02T12:00")
    return gallery


@pytest.fixture
def api(gallery):
    with run_server(gallery) as client:
        yield client


@pytest.fixture
def stored_gallery(location, model):
    """An empty gallery on each of the two stores."""
    with resight.Gallery(location, create=True, model=model) as empty_gallery:
        yield empty_gallery


@pytest.fixture
def stored_api(stored_gallery):
    with run_server(stored_gallery) as client:
        yield client


@pytest.fixture
def people_directories(synthetic_dataset):
    """The directories of people 0 to 2."""
    return sorted(synthetic_dataset.iterdir())[:3]


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    """Person 4 stands for the first second; person 1 walks from 4 s to 7 s. Do not change it."""

    def draw_frame(time_s):
        return draw_scene(*[(4, 360)] * int(time_s < 1), *[(1, 40 * time_s)] * int(4 <= time_s < 7))

    directory = tmp_path_factory.mktemp("videos")
    write_video(directory / "hall.mp4", draw_frame, generate_frame_times(8))
    write_video(directory / "old.avi", draw_frame, generate_frame_times(8), codec="mpeg4")
    return directory
