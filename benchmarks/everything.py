"""Time each feature through each interface that has it, on one sentence, 1 MB and 200 MB, start-up included.

A path's floor is its model's bare kernels on the large text, plus reading its input and writing as many bytes
as its output, divided among the cores for a job or an export. Its overhead is the large time less that of one
sentence, over the floor. The table is sorted by overhead. A neural model gets 0.1 and 2 MB.
"""

import argparse
import dataclasses
import functools
import json
import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from corpora import make_variations, write_corpus, write_dictionary
from timing import MB, measure_seconds, time_command

import corpusflow
from corpusflow.formats.bpe import learn_bpe_codes
from corpusflow.formats.treebank import read_treebank
from corpusflow.models.bundle import list_bundled_models, read_metadata
from corpusflow.spec.output import Output
from corpusflow.storage.files import open_decompressed

EXPORT_FORMATS = ("text", "moses", "conllu", "pyserini", "elasticsearch")


@dataclass(frozen=True, kw_only=True)
class Case:
    """What to run. `option` is empty, "dictionary", "sentences" or "bpe"."""

    model: str = "ja-fast"
    fields: tuple[str, ...] = ("tokens", "lemmas")
    variation: str = "plain"
    input_suffix: str = "txt"
    output_format: str = "parquet"
    option: str = ""

    def format_title(self) -> str:
        """Describe how the case differs from the default one."""
        prefixes, words = {"input_suffix": "from ", "output_format": "to "}, []
        for name, value in dataclasses.asdict(self).items():
            if value != getattr(Case(), name):
                words.append("+".join(value) if name == "fields" else prefixes.get(name, "") + value)
        return ", ".join(words) or "defaults"

    def get_input_sizes(self) -> tuple[int, int, int]:
        """Return the bytes of the three inputs, of which 0 stands for one sentence."""
        return (0, MB, 200 * MB) if self.model.endswith("-fast") else (0, MB // 10, 2 * MB)


@dataclass(frozen=True)
class Timing:
    """The seconds that a path took, and those of its floor."""

    seconds: float
    floor_seconds: float


class PathTimer:
    """Times cases through each interface, in one temporary directory."""

    def __init__(self, lines: list[str], directory: Path) -> None:
        self._variations, self._directory = make_variations(lines), directory
        self._output_directory, self._codes_file = directory / "out", directory / "codes"
        segmented_lines = corpusflow.load("ja-fast").lines(lines).decode().split("\n")
        self._dictionary_file = write_dictionary(directory / "words.txt", segmented_lines)
        self._codes_file.write_bytes(
            learn_bpe_codes(Counter(" ".join(segmented_lines).split()).items(), 8000)
        )
        self._get_table = functools.cache(self._build_table)
        self._load_model = functools.cache(corpusflow.load)

    def time_python(self, case: Case, size: int) -> Timing:
        """Time `annotate`."""
        model = self._load_model(
            case.model, dictionary=self._dictionary_file if case.option == "dictionary" else None
        )

        def annotate(texts: pa.ChunkedArray) -> None:
            if case.option == "sentences":
                texts = corpusflow.split_sentences(texts)["text"]
            model.annotate(texts, case.fields)

        texts = self._get_table(case.variation, size)["text"]
        annotate(texts[:1])
        return Timing(measure_seconds(lambda: annotate(texts)), self._time_kernels(case, size))

    def time_segment(self, case: Case, size: int) -> Timing:
        """Time `corpusflow segment`."""
        options = {"dictionary": ["--dictionary", self._dictionary_file], "sentences": ["--sentences"]}
        source, output_file = self._get_input_file(case, size), self._directory / "lines"
        arguments = [source, "--model", case.model, "--field", case.fields[-1], *options.get(case.option, [])]
        seconds = time_command("segment", *arguments, output_file=output_file)
        return Timing(
            seconds, self._time_kernels(case, size) + time_reading(source) + self._time_writing(output_file)
        )

    def time_job(self, case: Case, size: int) -> Timing:
        """Time `corpusflow submit`."""
        source, job_file = self._get_input_file(case, size), self._directory / "job.yaml"
        job: dict[str, Any] = {
            "kind": "annotate",
            "model": case.model,
            "dictionary": str(self._dictionary_file) if case.option == "dictionary" else None,
            "sentences": case.option == "sentences",
            "input": {"paths": str(source)},
            "output": {
                "path": str(self._output_directory),
                "format": case.output_format,
                "fields": case.fields,
            },
        }
        if case.option == "bpe":
            job["output"]["bpe"] = str(self._codes_file)
        job_file.write_text(json.dumps(job))
        shutil.rmtree(self._output_directory, ignore_errors=True)
        seconds = time_command("submit", job_file)
        floor = (
            self._time_kernels(case, size) + time_reading(source) + self._time_writing(self._output_directory)
        )
        return Timing(seconds, floor / pa.cpu_count())

    def time_export(self, case: Case, size: int) -> Timing:
        """Time `corpusflow export`. Its floor is reading the columns that it needs, and writing."""
        source, target = (
            self._directory / f"annotated-{size}",
            self._directory / f"{case.output_format}-{size}",
        )
        if not source.exists():
            self.time_job(Case(fields=("tokens", "lemmas", "pos")), size)
            self._output_directory.rename(source)
        seconds = time_command("export", source, target, "--format", case.output_format)
        required_columns = {
            "conllu": ["tokens", "lemmas", "pos", "text"],
            "elasticsearch": ["lemmas", "text"],
        }
        columns = required_columns.get(case.output_format, ["tokens"])
        floor = measure_seconds(lambda: pq.read_table(source, columns=columns, use_threads=False))
        floor += self._time_writing(target)
        if target.is_dir():
            shutil.rmtree(target)
        else:
            target.unlink()
        return Timing(seconds, floor / pa.cpu_count())

    def _build_table(self, variation: str, size: int) -> pa.Table:
        rows = pa.array(self._variations[variation] if size else ["本を読んだ。"])
        repeated = pa.chunked_array([rows] * (size // rows.nbytes + 1)).combine_chunks()
        return pa.table({"text": repeated[: max(len(rows) * size // rows.nbytes, 1)]})

    def _get_input_file(self, case: Case, size: int) -> Path:
        file = self._directory / f"{case.variation}-{size}.{case.input_suffix}"
        return file if file.exists() else write_corpus(file, self._get_table(case.variation, size))

    def _time_kernels(self, case: Case, size: int) -> float:
        """Time boundaries and labels, with no output written."""
        model, texts = self._load_model(case.model), self._get_table(case.variation, size)["text"]
        model.annotate(texts[:1], case.fields)

        def run_kernels() -> None:
            for block in model._iter_blocks(texts):
                model._predict_edits(model._tokenise(block, case.fields), case.fields)

        return measure_seconds(run_kernels)

    def _time_writing(self, output: Path) -> float:
        """Time writing and syncing as many bytes as the file or the directory of parts `output` has."""
        files = [output] if output.is_file() else output.glob("part-*")
        blocks = [bytes(1 << 20)] * (sum(file.stat().st_size for file in files) >> 20)
        with (self._directory / "floor").open("wb") as sink:
            return measure_seconds(lambda: (sink.writelines(blocks), os.fsync(sink)))


def time_reading(source: Path) -> float:
    """Time reading and decompressing `source`."""

    def read_file() -> None:
        with open_decompressed(str(source)) as file:
            while file.read(1 << 20):
                pass

    return measure_seconds(read_file)


def iter_paths() -> Iterator[tuple[str, Case]]:
    """Yield each interface with each case that it supports."""
    models = [
        Case(model=name, fields=("tokens", read_metadata(name).fields[1]))
        for name in list_bundled_models()
        if name != Case().model
    ]
    options = [Case(option=option) for option in ("dictionary", "sentences")]
    variations = [Case(variation=name) for name in ("web noise", "mostly ASCII", "short rows", "long rows")]
    fields = [Case(fields=(field,)) for field in ("tokens", "pos")]
    for interface in ("python", "segment"):
        yield from ((interface, case) for case in [Case(), *models, *fields, *options, *variations])
    yield "python", Case(fields=("starts", "ends"))
    yield "segment", Case(input_suffix="txt.gz")
    yield from (("export", Case(output_format=name)) for name in (*EXPORT_FORMATS, "frequencies"))
    inputs = [Case(input_suffix=suffix) for suffix in ("txt.gz", "jsonl", "csv", "parquet", "arrow")]
    outputs = [Case(output_format=name) for name in ("arrow", "jsonl")]
    outputs += [
        Case(output_format=name, fields=Output(path="out", format=name).fields) for name in EXPORT_FORMATS
    ]
    outputs += [Case(output_format="text", fields=("tokens",), option="bpe")]
    yield from (("job", case) for case in [Case(), *models, *options, *variations, *inputs, *outputs])


def print_path_table(timer: PathTimer, title_filter: str) -> None:
    """Time the paths whose title contains `title_filter`, and print them as Markdown."""
    rows, small_timings = [], {}
    for interface, case in iter_paths():
        title = f"{interface}: {case.format_title()}"
        if title_filter not in title:
            continue
        time_path = functools.partial(getattr(timer, f"time_{interface}"), case)
        *small_sizes, large_size = case.get_input_sizes()
        # A small job is nearly all start-up, whatever it does, so it is timed once for each model.
        key = interface, case.model if interface == "job" else case
        if key not in small_timings:
            time_path(0)
            small_timings[key] = [time_path(size).seconds for size in small_sizes]
        large = time_path(large_size)
        overhead = (large.seconds - small_timings[key][0]) / large.floor_seconds
        cells = " | ".join(
            f"{seconds:.3g}" for seconds in (*small_timings[key], large.seconds, large.floor_seconds)
        )
        rows.append((overhead, f"| {title} | {cells} | {overhead:.1f} |"))
        print(rows[-1][1], file=sys.stderr, flush=True)
    print("| Path | A sentence, s | Small | Large | Floor | Overhead |\n|---|---|---|---|---|---|")
    print(*(row for _, row in sorted(rows, reverse=True)), sep="\n")


def time_evaluation(gold_file: str) -> None:
    """Time `evaluate` and `--help`."""
    texts = read_treebank(gold_file)["text"]
    for name in ("ja-fast", "ja"):
        model = corpusflow.load(name)
        model.annotate(texts)
        floor = measure_seconds(functools.partial(model.annotate, texts))
        seconds = time_command("evaluate", gold_file, "--model", name)
        print(f"evaluate, {name}: {seconds:.2f} s, of which the model takes {floor:.3f} s")
    print(f"--help: {min(time_command('--help') for _ in range(5)):.2f} s")


def time_training(train_file: str, dev_file: str, directory: Path) -> None:
    """Time one member with the default settings. An epoch's floor is the loss and its gradients alone."""
    import torch
    from neural import measure_training_step

    torch.set_num_threads(1)  # As a worker has.

    def time_job(kind: str, **segmenter: int) -> float:
        job = {"kind": kind, "data": {"train": train_file, "dev": dev_file}, "output": {"path": "model"}}
        (directory / "job.yaml").write_text(json.dumps(job | {"segmenter": segmenter}))
        return time_command("submit", directory / "job.yaml", "--overwrite")

    print(f"distil, on gold alone: {min(time_job('distil') for _ in range(2)):.1f} s")
    one_epoch, three_epochs = (time_job("train", members=1, epochs=epochs) for epochs in (1, 3))
    floor = sum(map(len, read_treebank(train_file)["text"].to_pylist())) / measure_training_step(10).speed
    print(
        f"train: {one_epoch:.1f} s for one epoch, and {(three_epochs - one_epoch) / 2:.1f} s for each more, "
        f"with a floor of {floor:.1f} s"
    )


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="Japanese lines that nothing was tuned to")
    parser.add_argument("treebank", type=Path, help="a directory with train and dev files")
    parser.add_argument("--only", default="", help="only the paths whose title contains this")
    options = parser.parse_args()
    lines = options.text.read_text(encoding="utf-8").split("\n")[:-1]
    train_file, dev_file = (
        str(next(options.treebank.absolute().glob(f"{name}.*"))) for name in ("train", "dev")
    )
    with tempfile.TemporaryDirectory() as directory:
        print_path_table(PathTimer(lines, Path(directory)), options.only)
        if options.only in "evaluate":
            time_evaluation(dev_file)
        if options.only in "train":
            time_training(train_file, dev_file, Path(directory))


if __name__ == "__main__":
    main()
