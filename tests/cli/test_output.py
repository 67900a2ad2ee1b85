"""A command ends with what it read and what it skipped."""

import logging
import sys

from helpers import save_synthetic_crop

from resight.cli.main import run_cli
from resight.cli.output import StderrLogHandler
from resight.ops.skipping import summary_log


def test_search_prints_coverage_then_summary_after_hits(tmp_path, capsys, monkeypatch):
    query = save_synthetic_crop(tmp_path / "crops/a.png", 1)
    (tmp_path / "crops/corrupt.png").write_text("not an image")
    monkeypatch.setattr(sys, "stderr", sys.stdout)  # interleaved, as on a terminal
    assert run_cli(["search", str(query), str(query.parent), "--device", "cpu"]) == 0
    *results, coverage, skipped, totals = capsys.readouterr().out.splitlines()
    assert "rank  score" in "\n".join(results)
    assert coverage.startswith("Not searched: 1 skipped file")
    assert "corrupt.png: " in skipped
    assert totals.endswith("read 1 image; skipped 1 of 2 files")


def test_summary_is_printed_once_and_before_error(capsys):
    handler = StderrLogHandler(str)
    for name, level, message in [
        (summary_log.name, logging.WARNING, "skipped a.png"),
        ("resight", logging.INFO, "progress"),
        ("resight", logging.ERROR, "failed"),
    ]:
        handler.handle(logging.LogRecord(name, level, "", 0, message, None, None))
    handler.print_summary()
    assert capsys.readouterr().err == "progress\nwarning: skipped a.png\nerror: failed\n"
