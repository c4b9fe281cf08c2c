"""Benchmark inputs: seeded variations of a text, a dictionary that matches it, and files of each format."""

import gzip
import itertools
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from corpusflow.formats.writers.json_encoding import encode_json_lines

WEB_NOISE = [
    "😀",
    "👩‍🔧",
    "https://example.com/a?b=1",
    "ｗｗｗ",
    "ｶﾞｯｺｳ",
    "(^_^)",
    "info@example.jp",
    "1,234.5円",
    "♪",
]
ENGLISH_WORDS = "the of corpus error release 2024 function value return, and data. to is in it".split()  # noqa: SIM905


def make_variations(lines: list[str]) -> dict[str, list[str]]:
    """Return Japanese `lines` in the shapes that real corpora have, by name."""
    generator = random.Random(0)

    def split_line(line: str, length: int) -> list[str]:
        return [line[start : start + length] for start in range(0, len(line), length)]

    return {
        "plain": lines,
        "web noise": [
            "".join(part + generator.choice(WEB_NOISE) for part in split_line(line, 20)) for line in lines
        ],
        "mostly ASCII": [" ".join(generator.choices(ENGLISH_WORDS, k=40)) + line[:6] for line in lines],
        "short rows": [part for line in lines for part in split_line(line, 5)],
        "long rows": ["".join(lines[start : start + 2000]) for start in range(0, len(lines), 2000)],
    }


def write_dictionary(file: Path, segmented_lines: list[str], entry_count: int = 100_000) -> Path:
    """Write a dictionary of pairs of adjacent tokens of the text itself, so that every entry has a match."""
    compounds = {
        first + second
        for tokens in map(str.split, segmented_lines)
        for first, second in itertools.pairwise(tokens)
        if len(first) > 1 and len(second) > 1
    }
    file.write_text("\n".join(random.Random(0).sample(sorted(compounds), entry_count)), encoding="utf-8")
    return file


def write_corpus(file: Path, lines: pa.Table, repeat_count: int = 1) -> Path:
    """Write the column `text` in the format that the suffix of `file` names.

    Parquet has small row groups, unless the name contains `one-group`.
    """
    table = pa.concat_tables([lines] * repeat_count)
    if file.suffix == ".parquet":
        pq.write_table(table, file, row_group_size=len(table) if "one-group" in file.name else 10_000)
    elif file.suffix == ".csv":
        pyarrow.csv.write_csv(table, file)
    elif file.suffix == ".arrow":
        with pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)
    else:
        content = (
            encode_json_lines(lines)
            if file.suffix == ".jsonl"
            else "\n".join([*lines["text"].to_pylist(), ""]).encode()
        )
        with file.open("wb") as output:
            output.writelines([gzip.compress(content, 1) if file.suffix == ".gz" else content] * repeat_count)
    return file
