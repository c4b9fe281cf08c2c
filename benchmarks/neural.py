"""Time a neural model beside plain PyTorch, on a GPU if there is one and otherwise on one core.

Then, unless --without-jobs is given, time a corpus job on 1 to N GPUs or cores.
"""

import argparse
import functools
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from plain import PlainTagger, compute_plain_loss
from timing import time_command

import corpusflow
from corpusflow.formats.treebank import read_treebank
from corpusflow.metrics.words import compute_word_f1
from corpusflow.models.interfaces import TokenisedBlock
from corpusflow.models.tagger.features import SentenceBatch
from corpusflow.models.tagger.network import TaggerNetwork
from corpusflow.storage.files import read_lines
from corpusflow.text.batch import make_text_batch
from corpusflow.text.graphemes import decode_batch
from corpusflow.text.mask import build_boundary_mask
from corpusflow.text.tokens import boundaries_to_tokens

HAS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if HAS_GPU else "cpu"


@dataclass(frozen=True)
class Throughput:
    """Characters a second, and a description of how busy the CPU and the GPU were."""

    speed: float
    utilisation: str


@contextmanager
def sample_gpu_utilisation() -> Iterator[list[int]]:
    """Collect the percentage of time in which the first GPU runs a kernel, as its driver reports it."""
    samples: list[int] = []
    stop_event = threading.Event()

    def collect_samples() -> None:
        while HAS_GPU and not stop_event.wait(0.1):
            samples.append(torch.cuda.utilization(0))

    thread = threading.Thread(target=collect_samples)
    thread.start()
    try:
        yield samples
    finally:
        stop_event.set()
        thread.join()


def format_gpu_utilisation(samples: list[int]) -> str:
    """Return the mean of `samples` as the end of a line, or nothing if there is no GPU."""
    return f", GPU {statistics.mean(samples):.0f}% busy" if samples else ""


def measure_throughput(function: Callable[[], object], character_count: int) -> Throughput:
    """Call `function` once to warm it up, and then for at least two seconds."""
    function()
    with sample_gpu_utilisation() as samples:
        call_count, start_time, start_cpu_time = 0, time.perf_counter(), time.process_time()
        while (seconds := time.perf_counter() - start_time) < 2:
            function()
            call_count += 1
            if HAS_GPU:
                torch.cuda.synchronize()
    core_count = (time.process_time() - start_cpu_time) / seconds
    return Throughput(
        call_count * character_count / seconds, f"{core_count:.1f} cores{format_gpu_utilisation(samples)}"
    )


def print_comparison(title: str, plain: dict[str, Throughput], tuned: dict[str, Throughput]) -> None:
    """Print each throughput, with its ratio to the best plain one."""
    baseline = max(result.speed for result in plain.values())
    for name, result in (plain | tuned).items():
        ratio = result.speed / baseline
        print(f"{title}, {name}: {result.speed:,.0f} characters/s ({ratio:.1f}x), {result.utilisation}")


def compare_inference(name: str, lines: list[str]) -> None:
    """Time lines that fit one window, so both do the same work. The baseline's features are not timed."""
    lines = [line for line in lines if 0 < len(line) <= 300]
    sample = lines[:: max(1, len(lines) // (8192 if HAS_GPU else 1000))]
    graphemes, plain = decode_batch(make_text_batch(pa.array(sample))), {}
    for batch_size in (64, 2048) if HAS_GPU else (64,):
        tagger = PlainTagger(name, DEVICE, batch_size)
        predict = functools.partial(tagger.predict_boundaries, tagger.prepare_text(graphemes))
        plain[f"plain in batches of {batch_size}"] = measure_throughput(predict, sum(map(len, sample)))
    model = corpusflow.load(name, DEVICE, protect=False)
    inputs = lines * (1 + 60_000_000 // sum(map(len, lines))) if HAS_GPU else sample
    texts, character_count = pa.array(inputs), sum(map(len, inputs))
    tuned = {
        " and ".join(fields): measure_throughput(
            functools.partial(model.annotate, texts, fields), character_count
        )
        for fields in (["tokens"], ["tokens", "lemmas"])
    }
    print_comparison("inference", plain, tuned)


def compare_accuracy(name: str, gold: pa.Table) -> None:
    """Print the word F1 of plain PyTorch and of each back end."""
    batch, plain = make_text_batch(gold["text"].combine_chunks()), PlainTagger(name, DEVICE)
    graphemes = decode_batch(batch)
    boundaries = plain.predict_boundaries(plain.prepare_text(graphemes))
    tokens = boundaries_to_tokens(
        graphemes, boundaries | build_boundary_mask(graphemes, False).view(np.uint8)
    )
    models = {device: corpusflow.load(name, device, protect=False) for device in ("cpu", DEVICE)}
    words = models["cpu"].annotate_tokens(TokenisedBlock(batch, graphemes, tokens), ["tokens"])["tokens"]
    predictions = {"plain": pa.ListArray.from_arrays(tokens.row_offsets, words)}
    predictions |= {device: model.annotate(gold["text"])["tokens"] for device, model in models.items()}
    for title, token_lists in predictions.items():
        print(f"word F1, {title}: {compute_word_f1(gold['tokens'].to_pylist(), token_lists.to_pylist()):.2f}")


def measure_training_step(batch_size: int, plain: bool = False) -> Throughput:
    """Time the loss and gradients of one member of the default size, on random sentences."""
    random, network = np.random.default_rng(0), TaggerNetwork([(20_000, 50)] * 3, 0, 200).to(DEVICE)
    for table in network.tables:
        table.sparse = not HAS_GPU
    lengths = np.sort(random.integers(35, 45, batch_size))[::-1].copy()
    character_count = int(lengths.sum())
    sentences = SentenceBatch(
        ngram_ids=random.integers(20_000, size=(character_count, 3), dtype=np.int32),
        lexicon_features=np.empty((character_count, 0), np.int8),
        lengths=lengths,
    )
    tags = random.integers(4, size=character_count, dtype=np.uint8)
    compute_loss = functools.partial(compute_plain_loss, network) if plain else network
    return measure_throughput(
        lambda: torch.autograd.grad(compute_loss(sentences, tags), list(network.parameters())),
        character_count,
    )


def measure_job_scaling(name: str, lines: list[str]) -> None:
    """Time whole jobs, from text to Parquet with tokens and lemmas, start-up included."""
    max_count = torch.cuda.device_count() if HAS_GPU else pa.cpu_count()
    resource, target_characters = ("gpus", 1_500_000_000) if HAS_GPU else ("workers", 12_000_000)
    text = "\n".join([*lines, ""])
    text = text[: text.index("\n", min(target_characters, len(text) - 1)) + 1]
    repeat_count, speeds = max(target_characters // len(text), 1), []
    with tempfile.TemporaryDirectory() as directory:
        with Path(directory, "in.txt").open("wb") as output:
            output.writelines([text.encode()] * repeat_count)
        job_file = Path(directory, "job.yaml")
        job_file.write_text("{kind: annotate, model: ja, input: {paths: in.txt}, output: {path: out}}")
        for count in sorted({max_count, *(1 << power for power in range(max_count.bit_length()))}):
            settings = [f"--set=model={name}", f"--set=resources.{resource}={count}"]
            with sample_gpu_utilisation() as samples:
                speeds.append(
                    repeat_count * len(text) / time_command("submit", job_file, "--overwrite", *settings)
                )
            print(
                f"job with {count} of {max_count} {resource}: {speeds[-1]:,.0f} characters/s, "
                f"efficiency {speeds[-1] / speeds[0] / count:.0%}{format_gpu_utilisation(samples)}"
            )


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", help="UTF-8 text that the model was not trained on")
    parser.add_argument("gold", help="a treebank file")
    parser.add_argument("--model", default="ja")
    parser.add_argument("--without-jobs", action="store_true")
    options, core_count = parser.parse_args(), pa.cpu_count()
    torch.set_num_threads(1)
    gpu_name = torch.cuda.get_device_name() if HAS_GPU else "No GPU"
    print(f"{gpu_name}, {core_count} cores, torch {torch.__version__}")
    lines = read_lines(options.text)
    compare_inference(options.model, lines)
    compare_accuracy(options.model, read_treebank(options.gold))
    for batch_size in (10, 256) if HAS_GPU else (10,):
        plain, tuned = measure_training_step(batch_size, plain=True), measure_training_step(batch_size)
        print_comparison(f"training in batches of {batch_size}", {"plain": plain}, {"tuned": tuned})
    if not options.without_jobs:
        measure_job_scaling(options.model, lines)


if __name__ == "__main__":
    main()
