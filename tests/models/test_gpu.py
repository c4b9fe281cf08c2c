"""Whole models on a GPU. Without one, the tests that are not marked `gpu` use Triton's interpreter."""

import subprocess
import sys

import pytest
import torch

import corpusflow
from corpusflow.errors import UsageError
from corpusflow.models import torch_utils
from tests.harness.gpu import DEVICE
from tests.harness.jobs import ROOT, SENTENCES, load_model, make_sentences

pytest.importorskip("triton")

KERNEL_NAMES = {
    "_search_ngrams",
    "_look_up_levels",
    "_write_word_features",
    "_write_path_features",
    "_run_recurrence",
    "_run_viterbi",
    "_run_forward_backward",
    "_look_up_words",
    "_score_candidates",
}


def count_differences(first_rows, second_rows):
    return sum(first != second for first, second in zip(first_rows, second_rows, strict=True))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_model_that_is_loaded_on_a_gpu_annotates_as_on_the_cpu(monkeypatch):
    monkeypatch.setattr(torch_utils, "get_gpu_device", lambda _: DEVICE)
    texts = ["昨日は本を読んだ。", "", None]
    assert corpusflow.load("ja", device="cuda").annotate(texts) == load_model("ja").annotate(texts)


def test_every_kernel_compiles_for_ampere_and_hopper(start_python):
    process = start_python(
        "-m", "tests.harness.compile_kernels", 80, 90, cwd=ROOT, env={"TRITON_INTERPRET": "0"}
    )
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    results = [line.split() for line in output.splitlines()]
    expected = {(name, architecture) for name in KERNEL_NAMES for architecture in ("80", "90")}
    assert {(name, architecture) for name, architecture, _, _ in results} == expected
    # The GPUs with the least shared memory give a block 99 KB.
    assert all(
        int(code_bytes) > 0 and int(shared_bytes) <= 99 << 10 for _, _, code_bytes, shared_bytes in results
    )


def test_models_import_and_run_without_the_dependencies_of_jobs():
    absent = "ray pydantic torchcrf smart_open subword_nmt regex yaml fsspec datasets typer rich"
    program = f"""
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys({absent.split()}))
import corpusflow.models as models
for module in pkgutil.walk_packages(models.__path__, "corpusflow.models."):
    importlib.import_module(module.name)
import corpusflow
print(*corpusflow.load("ja").lemmas("本を読んだ"))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, encoding="utf-8", cwd=ROOT)
    assert result.stdout == "本 を 読む た\n", result.stderr


@pytest.mark.parametrize("name", ["gpu", "mps", "cuda:99", "cpu:0"])
def test_a_device_that_does_not_exist_is_refused(name):
    with pytest.raises(UsageError, match=name):
        corpusflow.load("ja", device=name)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["ja", "ja-long", "vi", "cs"])
def test_a_gpu_gives_the_results_of_the_cpu_in_any_batch(name):
    texts = [
        *make_sentences(3000),
        None,
        "",
        "".join(SENTENCES) * 30,
        "Hà Nội là thủ đô.",
        "nejkrásnějšími městy",
    ]
    model = corpusflow.load(name, device="cuda")
    rows = model.annotate(texts).to_pylist()
    assert count_differences(rows, load_model(name).annotate(texts).to_pylist()) <= 3
    assert count_differences(rows, model.annotate(texts[::-1]).to_pylist()[::-1]) <= 3


@pytest.mark.gpu
def test_a_gpu_that_is_nearly_full_only_takes_smaller_batches():
    model, texts = corpusflow.load("ja", device="cuda"), make_sentences(20_000)
    expected = model.annotate(texts).to_pylist()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((600 << 20) / torch.cuda.mem_get_info()[1])
    try:
        actual = model.annotate(texts).to_pylist()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert model._tokeniser.segmenter.batch_graphemes < 1 << 18
    assert count_differences(actual, expected) <= 10
