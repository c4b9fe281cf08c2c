import shutil
import subprocess
import sys

from tests.harness.jobs import ROOT

PROGRAM = """
from corpusflow.probe import get_limit
print(get_limit(), sum(get_limit.stats.cache_hits.values()))
"""
KERNEL = """
from corpusflow.jit.decorators import kernel
from corpusflow.reexport import (
    LIMIT,
)

@kernel
def get_limit():
    return LIMIT
"""


def test_a_kernel_is_recompiled_only_when_a_module_that_it_depends_on_changes(tmp_path):
    package = tmp_path / "corpusflow"
    shutil.copytree(ROOT / "corpusflow/jit", package / "jit", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "__init__.py").touch()
    (package / "probe.py").write_text(KERNEL)
    (package / "reexport.py").write_text("from corpusflow import constants\nLIMIT = constants.LIMIT\n")

    def run_after_writing(name, source):
        (package / name).write_text(source)
        command = [sys.executable, "-B", "-c", PROGRAM]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout.split()

    # Each result is the kernel's value, and the number of cache hits.
    assert run_after_writing("constants.py", "LIMIT = 1\n") == ["1", "0"]
    assert run_after_writing("unrelated.py", "LIMIT = 3\n") == ["1", "1"]
    assert run_after_writing("constants.py", "LIMIT = 2\n") == ["2", "0"]
