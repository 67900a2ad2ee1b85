import os

import pytest

import resight


@pytest.fixture
def kill_count():
    return int(os.environ.get("RESIGHT_KILLS", "10"))


@pytest.fixture
def gallery(location, model):
    with resight.Gallery(location, create=True, model=model) as empty_gallery:
        yield empty_gallery
