import itertools
from types import SimpleNamespace

import numpy as np
import postgres_server
import pytest
from helpers import TINY_REID_SETTINGS, CliResult, save_synthetic_dataset
from hypothesis import settings
from synthetic_videos import detect_on_black_background

import resight
from resight import telemetry
from resight.cli.main import run_cli
from resight.inference.segmenter import Segmenter
from resight.model_card import SegmenterArchitecture, SegmenterCard

telemetry.disable_telemetry()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
_database_indices = itertools.count()


@pytest.fixture
def cli(capsys):
    def run_command(*arguments):
        capsys.readouterr()
        code = run_cli([str(argument) for argument in arguments])
        return CliResult(code, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def model():
    return resight.load_model(device="cpu")


@pytest.fixture
def gallery(tmp_path, model):
    with resight.Gallery(tmp_path / "gallery", create=True, model=model) as empty_gallery:
        yield empty_gallery


@pytest.fixture(scope="session")
def synthetic_dataset(tmp_path_factory):
    """10 identities with 4 views each. Do not modify it."""
    return save_synthetic_dataset(tmp_path_factory.mktemp("synthetic") / "people", 10, 4)


@pytest.fixture(scope="session")
def tiny_model(synthetic_dataset, tmp_path_factory):
    """A finished, exported run. Do not modify it."""
    directory = tmp_path_factory.mktemp("run") / "model"
    return resight.train(
        synthetic_dataset, directory, settings=TINY_REID_SETTINGS | {"export": True}, device="cpu"
    ).folder


@pytest.fixture(scope="session")
def red_segmenter():
    """A segmenter that marks red pixels, so that every mask and box is known."""

    def run(pixels, outputs):
        redness = (pixels[..., 0].astype(np.float32) - pixels[..., 1]) / 255
        return [redness.clip(0, 1)]

    architecture = SegmenterArchitecture(height=256, width=128)
    card = SegmenterCard(
        fingerprint="",
        architecture=architecture,
        precision="float32",
        trained_on=(),
        recipe={},
        sha256={},
    )
    segmenter = Segmenter(None, card, "cpu")
    segmenter.runtime = SimpleNamespace(batch_size=3, workers=2, run=run)
    return segmenter


@pytest.fixture(scope="session")
def server():
    if not postgres_server.find_postgres_bin_directory():
        pytest.skip("needs PostgreSQL with pgvector: set RESIGHT_POSTGRES_BIN")
    import psycopg

    with postgres_server.run_postgres_server() as url:
        with psycopg.connect(f"{url}/postgres") as connection:
            statement = "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"
            if not connection.execute(statement).fetchone():
                pytest.skip("PostgreSQL is installed without pgvector: set RESIGHT_POSTGRES_BIN")
        yield url


@pytest.fixture
def database(server):
    import psycopg

    name = f"gallery_{next(_database_indices)}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield f"{server}/{name}"
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["local", "postgres"])
def location(request, tmp_path):
    """A location for a new gallery. Each test that takes it runs on both stores."""
    return (
        tmp_path / "my gallery?"
        if request.param == "local"
        else request.getfixturevalue("database")
    )


@pytest.fixture
def simple_detector(monkeypatch):
    monkeypatch.setattr(resight.Scanning, "detect", detect_on_black_background)
