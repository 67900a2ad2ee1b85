"""The shell and Python examples of release 0.4.0 run unchanged."""

import re
import shlex
import sys
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path

import pytest

import resight


@pytest.fixture
def run_command(monkeypatch):
    """Return a function that runs a `resight ...` command line in this process."""
    (entry_point,) = entry_points(group="console_scripts", name="resight")

    def run_entry_point(command):
        arguments = shlex.split(command, comments=True)
        assert arguments[0] == "resight"
        monkeypatch.setattr(sys, "argv", arguments)
        with pytest.raises(SystemExit) as exit_info:
            entry_point.load()()
        assert exit_info.value.code == 0, command

    return run_entry_point


def count_gallery_entries():
    with resight.Gallery("G") as gallery:
        return sum(gallery.cameras().values())


def find_output_files(pattern):
    return [path for path in Path().glob(pattern) if path.stat().st_size]


@contextmanager
def assert_effects(example, capsys):
    """Assert that the block prints, creates and changes what `example` expects."""
    checks_gallery = example.entry_count_change is not None
    initial_entry_count = count_gallery_entries() if checks_gallery else None
    for pattern in example.output_files:
        assert not find_output_files(pattern), f"{pattern} exists before the example runs"
    yield
    stdout = capsys.readouterr().out
    for expected_text in example.stdout:
        assert expected_text in stdout
    for pattern in example.output_files:
        assert find_output_files(pattern), pattern
    if checks_gallery:
        assert count_gallery_entries() == initial_entry_count + example.entry_count_change


def test_shell_example(shell_example, enter_working_directory, run_command, capsys):
    commands = shell_example.get_commands()
    scripts = [[command] for command in commands] if shell_example.alternatives else [commands]
    for script in scripts:
        enter_working_directory(shell_example)
        with assert_effects(shell_example, capsys):
            for command in script:
                run_command(command)


def test_python_example(python_example, enter_working_directory, capsys):
    enter_working_directory(python_example)
    with assert_effects(python_example, capsys):
        # One example omits `import resight`.
        exec(compile(python_example.code, python_example.document, "exec"), {"resight": resight})


def test_excluded_commands_use_existing_flags(examples, run_command, capsys):
    invocations = [
        match.groups()
        for example in examples.values()
        for command in example.get_commands(excluded=True)
        if (match := re.search(r"\bresight (\w+)(.*)", command))
    ]
    assert {name for name, _ in invocations} == {"evaluate", "reproduce", "serve", "train"}
    for name, arguments in invocations:
        run_command(f"resight {name} --help")
        available_flags = re.findall(r"--[\w-]+", capsys.readouterr().out)
        assert set(re.findall(r"--[\w-]+", arguments)) <= set(available_flags), name
