"""`corpusflow report` on the output of a corpus job."""

import pytest
from typer.testing import CliRunner

from corpusflow.cli.main import app
from corpusflow.errors import UsageError
from tests.harness.browser import Page
from tests.harness.jobs import encode_text_lines, make_job, replace_job, run_locally, write_file

SCRIPT = "<script>alert(1)</script>"


def run_report(*arguments):
    assert CliRunner().invoke(app, ["report", *map(str, arguments)], catch_exceptions=False).exit_code == 0


def test_report_shows_the_job_and_escapes_all_text(tmp_path, monkeypatch):
    content = encode_text_lines([SCRIPT, "=SUM(A1)", "本を読んだ。", "本を書く"]) + b"<img src=x>\xff\n"
    job = make_job(write_file(tmp_path / "<b>.txt", content), tmp_path / "out", fields=["tokens", "lemmas"])
    run_locally(replace_job(job, patterns=["<script>.*", "=.*"]))
    monkeypatch.chdir(tmp_path)
    run_report("out")
    page = Page(tmp_path / "out-report.html")
    assert page.tags.isdisjoint({"script", "img", "b"})
    assert page.get_texts_after("rows") + page.get_texts_after("rejected") == ["5", "1"]
    assert any("rows a second" in text for text in page.texts)
    assert page.get_texts_after("start of the row", 4)[::3] == [str(tmp_path / "<b>.txt"), "<img src=x>\\xff"]
    assert page.get_texts_after("Samples", 6) == [SCRIPT, "=SUM(A1)", "本", "を", "読ん", "読む"]
    assert page.get_texts_after("tokens: 10, of which 8 distinct", 4) == ["を", "2", "本", "2"]


def test_report_of_a_line_format_shows_its_first_lines(tmp_path):
    run_locally(
        make_job(write_file(tmp_path / "a.txt", "本を読む\n"), tmp_path / "out", output_format="text")
    )
    run_report(tmp_path / "out", "--to", tmp_path / "a.html")
    assert Page(tmp_path / "a.html").get_texts_after("First lines") == ["本 を 読む"]


def test_report_replaces_only_an_earlier_report(tmp_path):
    run_locally(make_job(write_file(tmp_path / "a.txt", ""), tmp_path / "out"))
    for _ in range(2):
        run_report(tmp_path / "out", "--to", tmp_path / "a.html")
    with pytest.raises(UsageError, match="is not a report"):
        run_report(tmp_path / "out", "--to", write_file(tmp_path / "other.html", "another page"))
    with pytest.raises(UsageError, match="outside"):
        run_report(tmp_path / "out", "--to", tmp_path / "out/a.html")
