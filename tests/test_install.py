"""The package as pip installs it."""

import gzip
import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from tests.harness.jobs import ROOT, write_file

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE_OPTIONS = ["--no-deps", "--no-build-isolation", "--no-index"]


@pytest.fixture
def repository(tmp_path):
    """A git repository with the files from which the package is built."""
    directory = tmp_path / "repository"
    shutil.copytree(
        ROOT / "corpusflow", directory / "corpusflow", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, directory)
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "core.compression=0"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "a"]):
        subprocess.run([*git, *arguments], cwd=directory, check=True, capture_output=True)
    return directory


def install_package(requirement, directory):
    """Install `requirement` into `directory`, and return the content of each of the package's files."""
    subprocess.run(
        [*PIP, "install", *OFFLINE_OPTIONS, "--no-compile", "--target", directory, requirement], check=True
    )
    return {file.relative_to(directory): file.read_bytes() for file in directory.glob("corpusflow/**/*.*")}


def test_wheel_and_git_url_install_the_same_package_which_runs_the_bundled_models(cli, repository, tmp_path):
    subprocess.run([*PIP, "wheel", *OFFLINE_OPTIONS, "--wheel-dir", tmp_path, repository], check=True)
    [wheel] = tmp_path.glob("*.whl")
    site_directory = tmp_path / "site"
    wheel_files = install_package(wheel, site_directory)
    assert wheel_files == install_package(f"git+{repository.as_uri()}", tmp_path / "git")

    write_file(tmp_path / "a.tsv.gz", gzip.compress("a\tb\n本を読んだ。\t本を読んだ。\n".encode()))
    job_file = write_file(
        tmp_path / "job.yaml",
        "{kind: annotate, model: ja, models: {b: ja-fast}, input: {paths: a.tsv.gz, column: [a, b]}, "
        "output: {path: out}}",
    )
    # The kernels that other tests have compiled need not be compiled again.
    for cache_file in ROOT.glob("corpusflow/**/__pycache__/*.nb[ic]"):
        destination = site_directory / cache_file.relative_to(ROOT)
        destination.parent.mkdir(exist_ok=True)
        shutil.copy(cache_file, destination)
    # `python -m` searches the working directory first.
    result = cli("submit", job_file, cwd=site_directory, env={"PYTHONDONTWRITEBYTECODE": ""})

    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr
    assert list(site_directory.glob("corpusflow/text/__pycache__/*.pyc")), "another copy of the package ran"
    [row] = pq.read_table(tmp_path / "out").to_pylist()
    assert row["a_lemmas"] == row["b_lemmas"] == ["本", "を", "読む", "た", "。"]
