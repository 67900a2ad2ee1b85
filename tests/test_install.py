"""The package installed outside the checkout, without torch or network access."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from helpers import REPOSITORY_ROOT, save_synthetic_dataset

UNSHARE_NETWORK = ["unshare", "--map-root-user", "--net"]


def run_command(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def venv_bin(tmp_path_factory):
    directory = tmp_path_factory.mktemp("environment")
    run_command(sys.executable, "-m", "venv", directory)
    return directory / "bin"


@pytest.fixture(scope="module", params=["wheel", pytest.param("git", marks=pytest.mark.slow)])
def installed_bin(request, venv_bin, tmp_path_factory):
    """The `bin` directory of a virtual environment with resight installed without extras."""
    temporary_path = tmp_path_factory.mktemp("source")
    if request.param == "wheel":
        run_command(
            venv_bin / "pip",
            "wheel",
            "--no-deps",
            "--wheel-dir",
            temporary_path,
            REPOSITORY_ROOT,
        )
        (requirement,) = temporary_path.glob("*.whl")
    elif (REPOSITORY_ROOT / ".git").exists():
        requirement = f"git+{REPOSITORY_ROOT.as_uri()}"
    else:
        pytest.skip("needs a git checkout")
    run_command(venv_bin / "pip", "uninstall", "--yes", "resight")
    run_command(venv_bin / "pip", "install", "--no-compile", requirement)
    assert "torch" not in run_command(venv_bin / "pip", "list")
    return venv_bin


def test_demo_and_search_open_no_socket_and_write_only_compiled_graphs_to_home(
    installed_bin, tmp_path
):
    if (
        not shutil.which("strace")
        or subprocess.run([*UNSHARE_NETWORK, "true"], check=False).returncode
    ):
        pytest.skip("needs strace and network namespaces")
    home = tmp_path / "home"
    home.mkdir()
    for arguments in (
        ["demo"],
        ["search", "resight-demo/query_person_03.png", "resight-demo/gallery"],
    ):
        strace_command = [
            "strace",
            "--follow-forks",
            "--seccomp-bpf",
            "--trace=%network",
            "--output=calls",
        ]
        # A minimal environment: with CI set, the libraries would disable their own telemetry.
        minimal_environment = {"HOME": str(home), "PATH": os.environ["PATH"]}
        stdout = run_command(
            *UNSHARE_NETWORK,
            *strace_command,
            installed_bin / "resight",
            *arguments,
            cwd=tmp_path,
            env=minimal_environment,
        )
        assert "person_03" in stdout.splitlines()[2]
        syscalls = (tmp_path / "calls").read_text()
        assert "exited with 0" in syscalls
        assert not re.findall(r"(?:socket|connect|sendto)\(.*", syscalls)
    assert {path.parent for path in home.rglob("*") if path.is_file()} <= {
        home / ".cache/resight/compiled"
    }


def test_readme_examples_run(installed_bin, tmp_path):
    readme = (REPOSITORY_ROOT / "README.md").read_text()
    commands = re.findall(r"^resight (?!train).*", readme, re.MULTILINE)
    programs = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    assert commands
    assert programs
    environment = os.environ | {"PATH": f"{installed_bin}{os.pathsep}{os.environ['PATH']}"}
    for command in commands:
        run_command("sh", "-c", command, cwd=tmp_path, env=environment)
    for program in programs:
        run_command(installed_bin / "python", "-c", program, cwd=tmp_path)


def test_missing_extra_error_gives_install_command(installed_bin, tmp_path):
    command = [
        installed_bin / "resight",
        "train",
        save_synthetic_dataset(tmp_path / "p", 2, 1),
        "--out",
        "run",
    ]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert 'pip install ".[train]"' in process.stderr


def test_inference_does_not_import_torch(tmp_path):
    program = """
import sys
from resight.cli.main import run_cli

assert run_cli(["--help"]) == 0 and "numpy" not in sys.modules
crops = "resight-demo/gallery"
for command in ["demo"], ["info"], ["embed", crops, "--out", "v"], ["evaluate", crops]:
    assert run_cli([*command] if command == ["info"] else [*command, "--device", "cpu"]) == 0
print("torch" in sys.modules)
"""
    assert run_command(sys.executable, "-c", program, cwd=tmp_path).endswith("False\n")


def test_reference_example_runs(installed_bin, tmp_path):
    (program,) = re.findall(
        r"```python\n(.*?)```", (REPOSITORY_ROOT / "docs/reference.md").read_text(), re.DOTALL
    )
    assert run_command(installed_bin / "python", "-c", program, cwd=tmp_path) == "True person_03\n"
