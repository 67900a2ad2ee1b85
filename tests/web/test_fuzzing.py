import re
import subprocess
import sys
from pathlib import Path

import pytest
from web_server import run_server

import resight


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(populated_gallery, videos, tmp_path):
    resight.index(videos / "hall.mp4", populated_gallery)
    # So that no generated path outside `videos` is read. A stream URL could name any host.
    with run_server(populated_gallery, allowed_directories=[videos]) as api:
        process = subprocess.run(
            [
                Path(sys.executable).with_name("schemathesis"),
                *("run", f"{api.base_url}/openapi.json", "--seed", "0", "--max-examples", "15"),
                *("--checks", "not_a_server_error,response_schema_conformance"),
                *("--exclude-operation-id", "add_stream"),
                *("--phases", "coverage,fuzzing"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
    assert process.returncode == 0, process.stdout
    assert int(re.search(r"Tested: (\d+)", process.stdout)[1]) >= 55
