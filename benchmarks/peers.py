"""Run corpusflow beside its peers on one text, and print speed, F1, start-up time and memory.

It needs the `peers` extra. Jagger runs if `jagger` is on PATH. Speed is characters per CPU second on one
core, the best of some rounds in which the tools alternate. A command's start-up time is subtracted.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
from peer_libraries import RESPONSE_PREFIX, Analysis
from plot import plot_speed_against_accuracy
from timing import CORPUSFLOW, MB

from corpusflow.formats.treebank import read_treebank
from corpusflow.metrics.words import compute_labelled_f1, compute_word_f1

SINGLE_THREAD_ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass
class Result:
    """One tool's row of the table."""

    name: str
    start_up_seconds: float = 0
    memory_mb: float = 0
    speeds: dict[str, float] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)

    def record_speed(self, call: str, speed: float) -> None:
        """Keep the best speed of `call`."""
        self.speeds[call] = max(speed, self.speeds.get(call, 0))


class LibraryRunner:
    """A library in a Python process of its own. A slow one is timed on every `line_step`th line."""

    def __init__(self, name: str, text_file: Path, *loader_arguments: str, line_step: int = 1) -> None:
        script = Path(__file__).with_name("peer_libraries.py")
        self._process = subprocess.Popen(
            [sys.executable, script, text_file, *loader_arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=SINGLE_THREAD_ENVIRONMENT,
        )
        start_up = self._read_response()
        self.result = Result(name, start_up["seconds"], start_up["memory_mb"])
        self._calls, self._line_step = start_up["calls"], line_step

    def run_round(self) -> None:
        """Time each of the library's calls once."""
        for call in self._calls:
            self.result.record_speed(call, self._send_request({"call": call, "line_step": self._line_step}))

    def analyse(self, texts: list[str]) -> list[Analysis]:
        """Return the tokens and lemmas of each text."""
        return self._send_request({"analyse": texts})

    def _send_request(self, request: object) -> Any:
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._read_response()

    def _read_response(self) -> Any:
        for line in self._process.stdout or ():
            if line.startswith(RESPONSE_PREFIX):
                return json.loads(line.removeprefix(RESPONSE_PREFIX))
        sys.exit(f"{self._process.args} failed.")


class CommandRunner:
    """A program that reads standard input. While it is timed, its output goes to the null device."""

    def __init__(
        self, name: str, commands: dict[str, list[str]], text_file: Path, character_count: int
    ) -> None:
        self._commands, self._text_file, self._character_count = commands, text_file, character_count
        line_file = text_file.with_name("line.txt")
        line_file.write_text("本を読んだ。\n", encoding="utf-8")
        self._start_up_seconds = {
            call: min(measure_command(command, line_file)[0] for _ in range(3))
            for call, command in commands.items()
        }
        self.result = Result(name, self._start_up_seconds["words"])

    def run_round(self) -> None:
        """Time each of the commands once."""
        for call, command in self._commands.items():
            seconds, memory_mb = measure_command(command, self._text_file)
            self.result.record_speed(call, self._character_count / (seconds - self._start_up_seconds[call]))
            self.result.memory_mb = max(self.result.memory_mb, memory_mb)

    def _capture_output(self, call: str, texts: list[str], *options: str) -> str:
        command = [*self._commands[call], *options]
        return subprocess.run(command, input="\n".join(texts) + "\n", capture_output=True, text=True).stdout


class SegmentRunner(CommandRunner):
    """`corpusflow segment`."""

    def analyse(self, texts: list[str]) -> list[Analysis]:
        """Return the tokens and lemmas of each text."""
        words, lemmas = (
            self._capture_output(call, texts, "--no-protect").splitlines() for call in ("words", "lemmas")
        )
        return list(zip(map(str.split, words), map(str.split, lemmas), strict=True))


class JaggerRunner(CommandRunner):
    """Jagger's program, which prints a token on each line."""

    def analyse(self, texts: list[str]) -> list[Analysis]:
        """Return the tokens and lemmas of each text."""
        analyses: list[Analysis] = []
        for block in self._capture_output("lemmas", texts).split("EOS\n")[:-1]:
            rows = [line.split("\t") for line in block.split("\n") if line.split("\t")[0].strip()]
            pairs = [(form, features.split(",")[4]) for form, features in rows]
            analyses.append(
                ([form for form, _ in pairs], [form if lemma[:1] in '*"' else lemma for form, lemma in pairs])
            )
        return analyses


Runner = LibraryRunner | SegmentRunner | JaggerRunner


def measure_command(command: list[str], input_file: Path) -> tuple[float, float]:
    """Return the command's CPU seconds, and its peak memory in MB as last sampled."""
    with input_file.open("rb") as source:
        process = subprocess.Popen(
            command,
            stdin=source,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=SINGLE_THREAD_ENVIRONMENT,
        )
    status_file, peak_text = Path(f"/proc/{process.pid}/status"), "0"
    while True:
        pid, exit_status, usage = os.wait4(process.pid, os.WNOHANG)
        if pid:
            break
        if status_file.exists():
            peak_text = status_file.read_text().partition("VmHWM:")[2] or peak_text
        time.sleep(0.05)
    if exit_status:
        sys.exit(f"{command} failed.")
    return usage.ru_utime + usage.ru_stime, int(peak_text.split()[0]) / 1024


def start_runners(options: argparse.Namespace, temp_directory: Path) -> list[Runner]:
    """Start every tool. MeCab is first, as the baseline of the table."""
    text_file, content = options.text, options.text.read_bytes()
    repeat_count = max(1, round(options.megabytes * MB / len(content)))
    large_file = temp_directory / "large.txt"
    with large_file.open("wb") as output:
        output.writelines([content] * repeat_count)
    character_count = repeat_count * len(content.decode().replace("\n", ""))

    segment = [*CORPUSFLOW, "segment", "--model", "ja-fast", "--field"]
    commands = {"words": [*segment, "tokens"], "lemmas": [*segment, "lemmas"]}
    runners: list[Runner] = [
        LibraryRunner("MeCab + UniDic", text_file, "mecab", line_step=4),
        LibraryRunner("Sudachi", text_file, "sudachi", line_step=8),
        LibraryRunner("nagisa", text_file, "nagisa", line_step=100),
        SegmentRunner("corpusflow ja-fast, segment", commands, large_file, character_count),
        LibraryRunner("corpusflow ja-fast, annotate", text_file, "corpusflow", "ja-fast"),
    ]
    for model in options.model or ["ja"]:
        name = f"corpusflow {Path(model).name}, annotate"
        runners.append(LibraryRunner(name, text_file, "corpusflow", model, line_step=32))
    for model_file in sorted(options.peers.glob("vaporetto-*.model.xz")):
        name = model_file.name.split(".")[0].replace("vaporetto-", "Vaporetto, ")
        runners.append(LibraryRunner(name, text_file, "vaporetto", str(model_file)))
    if shutil.which("jagger"):
        with tarfile.open(options.peers / "jagger-model.tar.xz") as archive:
            archive.extractall(temp_directory, filter="data")
        jagger = ["jagger", "-m", str(temp_directory / "patterns")]
        commands = {"words": [*jagger, "-w", "-f"], "lemmas": [*jagger, "-f"]}
        runners.append(JaggerRunner("Jagger", commands, large_file, character_count))
    else:
        print("Jagger is left out: there is no `jagger` on PATH.", file=sys.stderr)
    return runners


def record_scores(runner: Runner, split: str, gold: pa.Table) -> None:
    """Score `runner` on one split of the treebank."""
    expected = gold.to_pydict()
    tokens, lemmas = zip(*runner.analyse(expected["text"]), strict=True)
    runner.result.scores[f"{split} word"] = compute_word_f1(expected["tokens"], tokens)
    if lemmas[0] is not None:
        runner.result.scores[f"{split} lemma"] = compute_labelled_f1(
            expected["tokens"], expected["lemmas"], tokens, lemmas
        )


def print_table(results: list[Result]) -> None:
    """Print the results as Markdown."""
    mecab_speeds, score_names = results[0].speeds, ("dev word", "test word", "test lemma")
    score_headings = " | ".join(f"{name} F1" for name in score_names)
    print(f"| | words | lemmas | one text | {score_headings} | start-up, s | memory, MB |")
    print("|---" * 9 + "|")
    for result in results:
        cells = [result.name]
        for call in ("words", "lemmas", "one text"):
            speed, baseline = (
                result.speeds.get(call),
                mecab_speeds["one text" if call == "one text" else "words"],
            )
            cells.append(f"{speed / 1e6:.3g} ({speed / baseline:.3g}x)" if speed else "")
        cells += [f"{result.scores[name]:.2f}" if name in result.scores else "" for name in score_names]
        print("|", " | ".join([*cells, f"{result.start_up_seconds:.2f}", f"{result.memory_mb:.0f}"]), "|")
    print("\nSpeeds are in millions of characters a second and, in brackets, relative to MeCab's for words.")


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="UTF-8 text that no model was trained on")
    parser.add_argument("treebank", type=Path, help="a directory with dev.conllu.xz and test.conllu.xz")
    parser.add_argument(
        "peers", type=Path, help="a directory with jagger-model.tar.xz and vaporetto-*.model.xz"
    )
    parser.add_argument("--model", action="append", help="a neural model to run instead of ja; repeatable")
    parser.add_argument("--megabytes", type=int, default=1000, help="how much text a command gets")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plot", type=Path, help="plot speed against accuracy into this file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        runners = start_runners(options, Path(temp_directory))
        for _ in range(options.rounds):
            for runner in runners:
                runner.run_round()
        for split in ("dev", "test"):
            gold = read_treebank(str(options.treebank / f"{split}.conllu.xz"))
            for runner in runners:
                record_scores(runner, split, gold)
    results = [runner.result for runner in runners]
    print_table(results)
    if options.plot:
        points = {result.name: (result.speeds["words"], result.scores["test word"]) for result in results}
        plot_speed_against_accuracy(points, options.plot)


if __name__ == "__main__":
    main()
