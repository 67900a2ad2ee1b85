"""Library messages name Python parameters, and the CLI translates them to flags."""

import ast
import re
from pathlib import Path

import pytest

import resight
from resight.cli.main import app
from resight.cli.messages import translate_parameters

FLAG_PATTERN = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")


def find_flags(source):
    """Return (line number, flag) for each flag in a string literal other than a docstring.

    All literals are checked, because a message can be built outside its `raise` statement.
    """
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    return [
        (node.lineno, flag)
        for node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings
        for flag in FLAG_PATTERN.findall(node.value)
    ]


def test_find_flags_checks_f_strings_and_skips_docstrings():
    source = '"""See --help."""\nraise ResightError(f"{path} exists: set --out")'
    assert find_flags(source) == [(2, "--out")]


def test_library_messages_name_no_flag():
    package_directory = Path(resight.__file__).parent
    flags_by_module = {
        path.relative_to(package_directory).as_posix(): find_flags(path.read_text("utf-8"))
        for path in package_directory.rglob("*.py")
        if not path.is_relative_to(package_directory / "cli")
    }
    assert "api/search.py" in flags_by_module
    assert {module: flags for module, flags in flags_by_module.items() if flags} == {}


@pytest.mark.parametrize(
    ("command", "message", "expected"),
    [
        ("search", "add `detect` or `box_xyxy`", "add --detect or --box"),
        ("search", "top=0 must be 1 or more", "--top 0 must be 1 or more"),
        ("search", "1: box_xyxy=20,24,116,216", "1: --box 20,24,116,216"),
        ("search", "index with `reembed`", "index with --reembed"),
        ("search", "`query` is empty", "QUERY is empty"),
        ("evaluate", "`query` is empty", "--query is empty"),
        ("forget", "give `older_than`", "give --older-than"),
        ("train", "set `start` to pretrained", "set --from to pretrained"),
        ("search", "`unknown_name` is unchanged", "`unknown_name` is unchanged"),
        ("search", "too few frames: set fps=5 (top=3)", "too few frames: set --fps 5 (--top 3)"),
        ("search", "set `fps=5` or rerank=True.", "set --fps 5 or --rerank."),
        ("segment", "set crf=False", "set --no-crf"),
        ("train", "batch.people=6 and top=1", "batch.people=6 and top=1"),
        ("search", "cannot read crops/top=1.png", "cannot read crops/top=1.png"),
    ],
)
def test_parameters_are_translated_to_flags(command, message, expected):
    assert translate_parameters(app, [command], message) == expected


@pytest.mark.parametrize("name", ["top=1.png", "my top=1.png", "`top`.png"])
def test_file_name_from_arguments_is_not_translated(name):
    message = f"{name} does not exist"
    assert translate_parameters(app, ["search", name, "crops"], message) == message


def test_error_names_parameter_in_python_and_flag_in_cli(cli, synthetic_dataset):
    query = synthetic_dataset / "person_00/0.png"
    with pytest.raises(resight.ResightError, match=r"^top=0 must be 1 or more$"):
        resight.search(query, synthetic_dataset, top=0)
    assert cli("search", query, synthetic_dataset, "--top", 0).assert_error("--top 0 must be")
