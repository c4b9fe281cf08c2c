"""Measure what a dictionary, sentence splitting and BPE cost on one core, as the best of some rounds."""

import argparse
import collections
import functools
import io
import tempfile
from pathlib import Path

import pyarrow as pa
from corpora import write_dictionary
from subword_nmt.apply_bpe import BPE
from timing import MB, measure_best_cpu_seconds

import corpusflow
from corpusflow.formats.arrow_utils import split_on_whitespace
from corpusflow.formats.bpe import learn_bpe_codes
from corpusflow.models.annotator import Annotator
from corpusflow.models.streaming import segment_stream
from corpusflow.spec.annotate import AnnotateJob


def segment_text(model: Annotator, text: bytes, field: str = "tokens", by_sentence: bool = False) -> bytes:
    """Return what `corpusflow segment` would print."""
    sink = io.BytesIO()
    segment_stream(
        model, source=io.BytesIO(text), sink=sink, source_name="TEXT", fields=[field], by_sentence=by_sentence
    )
    return sink.getvalue()


def measure_constraints(text: bytes, segmented_lines: list[str], directory: Path) -> None:
    """Time protected spans, a dictionary of 100,000 words and sentence splitting."""
    dictionary_file = write_dictionary(directory / "words.txt", segmented_lines)
    load_with_dictionary = functools.partial(corpusflow.load, "ja-fast", dictionary=dictionary_file)
    load_seconds = measure_best_cpu_seconds({"load": load_with_dictionary})["load"]
    print(f"the model and the dictionary load in {load_seconds:.2f} s")
    models = {
        "defaults": corpusflow.load("ja-fast"),
        "no protected spans": corpusflow.load("ja-fast", protect=False),
        "the dictionary": load_with_dictionary(),
    }
    for field in ("tokens", "lemmas"):
        functions = {
            name: functools.partial(segment_text, model, text, field) for name, model in models.items()
        }
        functions["sentences"] = functools.partial(
            segment_text, models["defaults"], text, field, by_sentence=True
        )
        timings = measure_best_cpu_seconds(functions, round_count=20)
        for name, seconds in timings.items():
            relative_time = seconds / timings["defaults"]
            print(f"{field}, {name}: {len(text) / seconds / MB:.0f} MB/s, time {relative_time:.2f}x")


def measure_bpe(text: bytes, segmented_lines: list[str], directory: Path) -> None:
    """Time lines of tokens to lines of subwords, with the codes loaded and with empty caches."""
    codes = learn_bpe_codes(collections.Counter(" ".join(segmented_lines).split()).items(), 8000)
    (codes_file := directory / "codes").write_bytes(codes)
    output = {"path": str(directory), "format": "text", "bpe": str(codes_file)}
    job = AnnotateJob(model="none", input={"paths": str(directory)}, output=output)
    writer = job.output.create_writer(job.get_annotated_columns())
    reference, lines = BPE(io.StringIO(codes.decode())), pa.array(segmented_lines)

    def run_corpusflow() -> bytes:
        return bytes(writer.encode(pa.table({"tokens": split_on_whitespace(lines)}), ""))

    def run_subword_nmt() -> bytes:
        reference.cache.clear()
        return "".join(f"{reference.process_line(line)}\n" for line in segmented_lines).encode()

    timings = measure_best_cpu_seconds({"corpusflow": run_corpusflow, "subword-nmt": run_subword_nmt})
    for name, seconds in timings.items():
        print(f"BPE, {name}: {len(text) / seconds / MB:.1f} MB/s, {timings['subword-nmt'] / seconds:.1f}x")
    print("the outputs are equal:", run_corpusflow() == run_subword_nmt())


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="about 20 MB of Japanese lines")
    text = parser.parse_args().text.read_bytes()
    segmented_lines = segment_text(corpusflow.load("ja-fast"), text).decode().split("\n")[:-1]
    with tempfile.TemporaryDirectory() as directory:
        measure_constraints(text, segmented_lines, Path(directory))
        measure_bpe(text, segmented_lines, Path(directory))


if __name__ == "__main__":
    main()
