"""The examples in the docs give what they say."""

import ast
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from corpusflow.spec.loading import load_job
from tests.harness.jobs import ROOT, encode_jsonl, write_file

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def read_code_blocks(name, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / name).read_text(encoding="utf-8"), re.DOTALL)


def follow_recipe(name, cli, recipe_index=0):
    """Save one of a page's job files under the name in its comment, and run the commands after it."""
    job = read_code_blocks(name, "yaml")[recipe_index]
    write_file(Path(job.split()[1]), job)
    for line in read_code_blocks(name, "sh")[recipe_index].splitlines():
        result = cli(*shlex.split(line, comments=True)[1:])
        assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_recipe_for_translation(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_file(tmp_path / "pairs.tsv", "本を読んだ。\tI read a book.\n雪を見た。\tI saw a book.\n")
    assert follow_recipe("docs/translation.md", cli) == "本を読んだ。\n雪を見た。\n"
    assert (tmp_path / "train.en").read_text().startswith("I r@@ e@@ a@@ d a book.\n")


def test_the_recipe_for_two_files(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_file(tmp_path / "corpus.ja", "本を読んだ。\n雪を見た。\n")
    write_file(tmp_path / "corpus.en", "I read a book.\nI saw a book.\n")
    follow_recipe("docs/translation.md", cli, 1)
    assert (tmp_path / "train.en").read_text().startswith("I r@@ e@@ a@@ d a book.\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_job_files_are_valid(page, tmp_path):
    for block in read_code_blocks(page, "yaml"):
        inputs = (
            f"kind: annotate\nmodel: ja\noutput: {{path: out}}\n{section}" for section in block.split("\n\n")
        )
        for job in [block] if "kind:" in block else inputs:
            assert f"kind: {load_job(write_file(tmp_path / 'job.yaml', job)).kind}" in job


def test_the_recipe_for_search(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        ("snow", "雪", "雪が降った。"),
        ("books", "読書", "兄は本を読みます。"),
        ("tea", "茶", "茶を飲んだ。"),
    ]
    write_file(
        tmp_path / "passages.jsonl",
        encode_jsonl(dict(zip(("id", "title", "text"), row, strict=True)) for row in rows),
    )
    follow_recipe("docs/search.md", cli)
    test_a_python_line_has_the_value_in_its_comment("docs/search.md")


@pytest.mark.parametrize("name", ["README.md", "docs/python.md", "docs/control.md", "docs/languages.md"])
def test_a_python_line_has_the_value_in_its_comment(name):
    scope, checked_count = {}, 0
    for block in read_code_blocks(name, "python"):
        for line in block.splitlines():
            code, _, value = line.partition("  # ")
            if value:
                assert eval(code, scope) == ast.literal_eval(value)
                checked_count += 1
            else:
                exec(code, scope)
    assert checked_count


def test_the_page_of_keys_is_what_the_schema_gives():
    generated = subprocess.check_output([sys.executable, ROOT / "scripts/write_keys.py"], encoding="utf-8")
    assert (ROOT / "docs/keys.md").read_text(encoding="utf-8") == generated


def test_a_command_prints_what_is_shown(cli):
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    examples = re.findall(r"\$ echo '(.*)' \| \S*corpusflow (.*)\n(.*\n)", text)
    assert examples
    for text, command, expected in examples:
        assert cli(*shlex.split(command), stdin=f"{text}\n").stdout == expected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_a_target(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
