"""Measure corpus jobs end to end, through the command line.

    python benchmarks/scale.py TEXT [MEASUREMENT]... [--executor ray]

TEXT is a file of Japanese lines, repeated as needed. It needs an idle machine and 20 GB of temporary files.
"""

import argparse
import contextlib
import hashlib
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from corpora import write_corpus
from peer_libraries import load_mecab
from timing import CORPUSFLOW, MB, measure_seconds

import corpusflow

WORKER_COUNT = 2
JOB_FILE = Path(__file__).parents[1] / "jobs/segment_ja.yaml"


@dataclass(frozen=True)
class JobCost:
    """A job's wall time, and the peak of the summed PSS of its processes, which counts a shared page once."""

    seconds: float
    memory_mb: float


class JobRunner:
    """Writes inputs and runs jobs in one temporary directory."""

    def __init__(self, text: bytes, directory: Path, executor: str) -> None:
        self.text = text.replace(b"\t", b" ")  # So that it is also a TSV file of one column.
        self.lines = self.text.decode().split("\n")[:-1]
        self.directory, self.output_directory, self._executor = directory, directory / "out", executor

    def count_repeats(self, megabytes: float) -> int:
        """Return how many copies of the text make about `megabytes`."""
        return max(1, round(megabytes * MB / len(self.text)))

    def write_input(self, megabytes: float, name: str = "corpus.txt") -> Path:
        """Write about `megabytes` of text, in the format that `name` implies."""
        return write_corpus(
            self.directory / name, pa.table({"text": self.lines}), self.count_repeats(megabytes)
        )

    def run_job(
        self, source: Path, *settings: str, model: str = "ja-fast", sample_memory: bool = False
    ) -> JobCost:
        """Annotate `source` to Parquet with tokens and lemmas."""
        shutil.rmtree(self.output_directory, ignore_errors=True)
        os.sync()  # Or the job would wait for the disk to take its own input.
        resources = f"resources={{executor: {self._executor}, workers: {WORKER_COUNT}, gpus: 0}}"
        command = [*CORPUSFLOW, "submit", JOB_FILE, "--input", source, "--output", self.output_directory]
        command += [f"--set={setting}" for setting in (f"model={model}", resources, *settings)]
        start_time, peak_bytes = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=subprocess.DEVNULL)
        while sample_memory and process.poll() is None:
            with contextlib.suppress(psutil.Error):
                processes = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_full_info().pss for member in processes))
            time.sleep(0.5)
        if process.wait():
            sys.exit(f"The job on {source} failed.")
        return JobCost(time.perf_counter() - start_time, peak_bytes / MB)

    def measure_start_up(self, model: str) -> float:
        """Time a job of a few lines for each worker. A first run compiles, so the best of three counts."""
        shard = "本を読んだ。\n".encode() * 20
        source = self.directory / "small.txt"
        source.write_bytes(shard * WORKER_COUNT)
        seconds = min(
            self.run_job(source, f"input.piece_bytes={len(shard)}", model=model).seconds for _ in range(3)
        )
        print(f"  start-up and shut-down with {model}: {seconds:.1f} s")
        return seconds

    def hash_output_tokens(self) -> str:
        """Return a digest of the last job's tokens."""
        digest = hashlib.sha256()
        for part in sorted(self.output_directory.glob("part-*")):
            lines = pc.binary_join(pq.read_table(part, columns=["tokens"])["tokens"], " ")
            digest.update("".join(f"{line}\n" for line in lines.to_pylist()).encode())
        return digest.hexdigest()[:8]


def measure_neural(runner: JobRunner) -> None:
    """`ja` on 30 MB in one file, against `annotate` on one core."""
    content = runner.text * (runner.count_repeats(30) + 1)
    content = content[: content.index(b"\n", 30 * MB) + 1]
    source, lines = runner.directory / "corpus.txt", content.decode().split("\n")[:-1]
    source.write_bytes(content)
    start_up_seconds, model, sample = (
        runner.measure_start_up("ja"),
        corpusflow.load("ja"),
        pa.array(lines[::4]),
    )
    model.annotate(sample[:100])
    seconds = measure_seconds(lambda: model.annotate(sample, ["tokens", "lemmas"]))
    core_speed = (pc.sum(pc.binary_length(sample)).as_py() + len(sample)) / seconds / MB
    job_speed = len(content) / (runner.run_job(source, model="ja").seconds - start_up_seconds) / MB
    print(f"  one core {core_speed:.3f} MB/s; the job {job_speed:.3f} MB/s, {job_speed / core_speed:.2f}x")
    valid_count = sum(
        row["text"] == line
        and "".join(row["tokens"]) == "".join(line.split())
        and len(row["lemmas"]) == len(row["tokens"])
        and all(row["lemmas"])
        for row, line in zip(pq.read_table(runner.output_directory).to_pylist(), lines, strict=True)
    )
    print(f"  rows in order, with tokens that join to the text: {valid_count:,} of {len(lines):,}")


def measure_against_mecab(runner: JobRunner) -> None:
    """`ja-fast` on 2 GB, against MeCab on one core, which is timed before and after."""
    parse_lines = load_mecab().timed_calls["words"]

    def measure_mecab() -> float:
        return len(runner.text) / measure_seconds(lambda: parse_lines(runner.lines)) / MB

    source, start_up_seconds = runner.write_input(2000), runner.measure_start_up("ja-fast")
    runner.run_job(runner.write_input(20, "warm-up.txt"))  # Some kernels run only on large shards.
    for compression in ("none", "snappy", "zstd"):
        mecab_speeds = [measure_mecab(), measure_mecab()]
        seconds = runner.run_job(source, f"output.compression={compression}").seconds - start_up_seconds
        mecab_speed = statistics.median([*mecab_speeds, measure_mecab()])
        job_speed = source.stat().st_size / seconds / WORKER_COUNT / MB
        output_bytes = sum(part.stat().st_size for part in runner.output_directory.glob("part-*"))
        print(
            f"  {compression}: {job_speed:.1f} MB/s per core; MeCab {mecab_speed:.2f} MB/s; "
            f"{job_speed / mecab_speed:.1f}x; "
            f"the output is {output_bytes / source.stat().st_size:.2f} times the input"
        )


def measure_memory(runner: JobRunner) -> None:
    """500 MB and 5 GB through `ja-fast`, as plain text and as one gzip stream."""
    for name, megabytes in itertools.product(("corpus.txt", "corpus.txt.gz"), (500, 5000)):
        source = runner.write_input(megabytes, name)
        cost = runner.run_job(source, sample_memory=True)
        print(f"  {name}, {megabytes:,} MB: {cost.seconds:.0f} s, peak memory {cost.memory_mb:,.0f} MB")
        source.unlink()


def measure_formats(runner: JobRunner) -> None:
    """The same 1 GB of text in each input format."""
    start_up_seconds = runner.measure_start_up("ja-fast")
    for suffix in ("txt", "txt.gz", "jsonl", "tsv", "csv", "parquet", "one-group.parquet", "arrow"):
        source = runner.write_input(1000, f"corpus.{suffix}")
        settings = ["input.names=text"] if suffix == "tsv" else []
        seconds = runner.run_job(source, *settings).seconds - start_up_seconds
        speed = len(runner.text) * runner.count_repeats(1000) / seconds / MB
        print(f"  {suffix}: {speed:.0f} MB of text a second; tokens' digest {runner.hash_output_tokens()}")
        source.unlink()


def measure_tiny_files(runner: JobRunner) -> None:
    """10,000 files of 10 KB, against the same text in one."""
    tiny_directory, single_file = runner.directory / "tiny", runner.directory / "one.txt"
    tiny_directory.mkdir()
    lines = itertools.cycle(runner.text.splitlines(keepends=True))
    with single_file.open("wb") as output:
        for index in range(10_000):
            content = b""
            while len(content) < 10_000:
                content += next(lines)
            (tiny_directory / f"{index:05}.txt").write_bytes(content)
            output.write(content)
    for source in (single_file, tiny_directory):
        seconds = runner.run_job(source).seconds
        print(f"  {source.name}: {seconds:.1f} s; tokens' digest {runner.hash_output_tokens()}")


def measure_long_line(runner: JobRunner) -> None:
    """One line of 5 MB and one of 20 MB, start-up included."""
    source, line = (
        runner.directory / "line.txt",
        runner.text.replace(b"\n", b"") * (runner.count_repeats(20) + 1),
    )
    for model, megabytes in itertools.product(("ja-fast", "ja"), (5, 20)):
        source.write_bytes(line[: megabytes * MB].decode(errors="ignore").encode())
        print(f"  {model}, {megabytes} MB: {runner.run_job(source, model=model).seconds:.1f} s")


MEASUREMENTS = {
    "neural": measure_neural,
    "mecab": measure_against_mecab,
    "memory": measure_memory,
    "formats": measure_formats,
    "tiny_files": measure_tiny_files,
    "long_line": measure_long_line,
}


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", type=Path)
    parser.add_argument("names", nargs="*", metavar="MEASUREMENT", help=f"any of {', '.join(MEASUREMENTS)}")
    parser.add_argument("--executor", choices=["local", "ray"], default="local")
    options = parser.parse_args()
    if unknown_names := set(options.names) - MEASUREMENTS.keys():
        parser.error(f"there is no measurement {unknown_names.pop()}")
    sys.stdout.reconfigure(line_buffering=True)
    for name in options.names or MEASUREMENTS:
        print(f"{name}: {MEASUREMENTS[name].__doc__}")
        with tempfile.TemporaryDirectory() as directory:
            MEASUREMENTS[name](JobRunner(options.text.read_bytes(), Path(directory), options.executor))


if __name__ == "__main__":
    main()
