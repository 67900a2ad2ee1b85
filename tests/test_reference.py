"""The generated parameter reference is current and complete."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

SCRIPT_PATH = Path(__file__).parents[1] / "scripts/generate_reference.py"
generator = SimpleNamespace(**runpy.run_path(str(SCRIPT_PATH)))
PUBLIC_CALLABLES = dict(generator.iter_public_callables())


def test_reference_is_current():
    committed = generator.OUTPUT_PATH.read_text(encoding="utf-8")
    assert committed == generator.render_reference(), "run python scripts/generate_reference.py"


def test_reference_includes_functions_constructors_and_methods():
    assert {"search", "serve", "Gallery", "Gallery.name", "Model.embed"} <= PUBLIC_CALLABLES.keys()


@pytest.mark.parametrize("name", PUBLIC_CALLABLES)
def test_every_parameter_is_documented(name):
    function = PUBLIC_CALLABLES[name]
    parameter_names = [parameter.name for parameter in generator.get_parameters(function)]
    summary = generator.parse_sections(function)[""]
    descriptions = generator.parse_arguments(function)
    assert summary
    # A method with one parameter may describe it in its summary instead of an Args section.
    if "." in name and len(parameter_names) == 1 and not descriptions:
        assert f"`{parameter_names[0]}`" in summary
    else:
        assert sorted(descriptions) == sorted(parameter_names)
        assert all(descriptions.values())


def test_table_joins_continuation_lines_and_escapes_union_types():
    def resize(size: int | None, *, mode: str = "cubic"):
        """Resize an image.

        Args:
            size: The long side,
                in pixels.
            mode: The filter.
        """

    text = "\n".join(generator.render_callable("resize", resize))
    assert "`resize(size, *, ...)`" in text
    assert r"| `size` | `int \| None` | Required | The long side, in pixels. |" in text
    assert "| `mode` | `str` | `'cubic'` | The filter. |" in text
