"""Write the inputs of the Japanese training jobs, from raw text, a treebank and UniDic.

    python jobs/prepare_ja.py data/raw-ja data/ud-ja-gsd/train.conllu.xz out/prepared-ja

It needs the `unidic` extra, and writes four files:

    held-out.txt      every tenth line of each raw file: for timing, never for training
    raw.txt           the other lines
    labelled.parquet  those lines as MeCab and UniDic segment and lemmatise them
    words.tsv         UniDic's words, with lemma and part of speech

UniDic has tags of its own. A linear model, fitted on the treebank, turns them into UD's.
"""

import itertools
import struct
import sys
from pathlib import Path

import fugashi
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch
import unidic_lite

from corpusflow.formats.treebank import SCHEMA as GOLD_SCHEMA
from corpusflow.formats.treebank import read_treebank
from corpusflow.storage.files import open_decompressed

SCHEMA = GOLD_SCHEMA.remove(GOLD_SCHEMA.get_field_index("morphemes"))
DICTIONARY_DIRECTORY = Path(unidic_lite.DICDIR)
FORM, TAG, INFLECTION, LEMMA, CONJUGATION = range(5)
# Each feature joins some (offset, field) pairs.
FEATURE_TEMPLATES = [
    [(0, TAG)],
    [(0, TAG), (0, LEMMA)],
    [(0, TAG), (0, FORM)],
    [(0, TAG), (0, INFLECTION)],
    *([(0, TAG), (offset, field)] for offset in (-2, -1, 1, 2) for field in (TAG, LEMMA)),
    *([(0, LEMMA), (offset, field)] for offset in (-1, 1) for field in (TAG, FORM, INFLECTION)),
    [(0, TAG), (-1, TAG), (1, TAG)],
    [(0, TAG), (1, LEMMA), (1, TAG)],
]
FEATURE_BITS = 21


class MeCab:
    """MeCab with unidic-lite, which prints the five fields above for each word."""

    def __init__(self) -> None:
        known, unknown = "%m\\t%F-[0,1,2,3]\\t%f[5]\\t%f[10]\\t%f[4]\\n", "%m\\t%F-[0,1,2,3]?\\t\\t\\t\\n"
        dictionary = f"-r '{DICTIONARY_DIRECTORY}/mecabrc' -d '{DICTIONARY_DIRECTORY}'"
        self._tagger = fugashi.GenericTagger(f"{dictionary} -O '' -F '{known}' -U '{unknown}' -E '$'")

    def analyse(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray, list[list[str]]]:
        """Return the index of each row's first word, each word's analysis id, and the distinct analyses."""
        parsed = pa.array([self._tagger.parse(" ".join(text.split())) for text in texts])
        words = pc.split_pattern(parsed, "\n")
        lines = words.flatten()
        encoded = lines.filter(pc.not_equal(lines, "$")).dictionary_encode()
        analyses = [word.split("\t") for word in encoded.dictionary.to_pylist()]
        for analysis in analyses:
            analysis[LEMMA] = analysis[LEMMA] or analysis[FORM]
        return words.offsets.to_numpy() - np.arange(len(texts) + 1), encoded.indices.to_numpy(), analyses


def hash_features(
    row_offsets: np.ndarray, analysis_ids: np.ndarray, analyses: list[list[str]]
) -> torch.Tensor:
    """Return int64 (word_count, template_count), for the results of `MeCab.analyse`."""
    analysis_digests = [[_hash_string(field) for field in analysis] for analysis in analyses]
    digests = np.array(analysis_digests, np.uint64)[analysis_ids]
    word_rows = np.repeat(np.arange(len(row_offsets) - 1), np.diff(row_offsets))
    columns = []
    for index, template in enumerate(FEATURE_TEMPLATES):
        key = np.full(len(analysis_ids), index, np.uint64)
        for offset, field in template:
            value = np.roll(digests[:, field], -offset) * (np.roll(word_rows, -offset) == word_rows)
            key = (key ^ key >> np.uint64(29) ^ value) * np.uint64(0x9E3779B97F4A7C15)
        columns.append(key >> np.uint64(64 - FEATURE_BITS))
    return torch.from_numpy(np.stack(columns, axis=1).astype(np.int64))


def _hash_string(text: str) -> int:
    return int.from_bytes(text.encode()) % (2**61 - 1)


class PosConverter:
    """A linear model from UniDic's analyses to UD's parts of speech."""

    def __init__(self, mecab: MeCab, gold: pa.Table) -> None:
        self.pos_tags = sorted(set(pc.list_flatten(gold["pos"]).to_pylist()))
        row_offsets, analysis_ids, analyses = mecab.analyse(gold["text"].to_pylist())
        gold_spans = _compute_spans(pc.list_flatten(gold["tokens"]).to_pylist())
        by_span = dict(zip(gold_spans, pc.list_flatten(gold["pos"]).to_pylist(), strict=True))
        gold_tags = [
            by_span.get(span) for span in _compute_spans([analyses[word][FORM] for word in analysis_ids])
        ]
        aligned_words = [index for index, name in enumerate(gold_tags) if name]
        targets = torch.tensor([self.pos_tags.index(gold_tags[index]) for index in aligned_words])
        inputs = hash_features(row_offsets, analysis_ids, analyses)[aligned_words]

        torch.manual_seed(0)
        self._model = torch.nn.EmbeddingBag(1 << FEATURE_BITS, len(self.pos_tags), mode="sum", sparse=True)
        torch.nn.init.zeros_(self._model.weight)
        optimiser = torch.optim.Adagrad(self._model.parameters(), 0.3, initial_accumulator_value=0.3)
        for _ in range(5):
            for batch in torch.randperm(len(targets)).split(128):
                optimiser.zero_grad()
                scores = self._model(inputs[batch])
                torch.nn.functional.cross_entropy(scores, targets[batch], reduction="sum").backward()
                optimiser.step()

        self._counts: dict[str, np.ndarray] = {}
        for index, target in zip(aligned_words, targets.tolist(), strict=True):
            tag = analyses[analysis_ids[index]][TAG]
            self._counts.setdefault(tag, np.zeros(len(self.pos_tags)))[target] += 1

    @torch.no_grad()
    def convert(
        self, row_offsets: np.ndarray, analysis_ids: np.ndarray, analyses: list[list[str]]
    ) -> pa.Array:
        """Return the part of speech of each word, for the results of `MeCab.analyse`."""
        return pa.array(self.pos_tags).take(
            self._model(hash_features(row_offsets, analysis_ids, analyses)).argmax(1).numpy()
        )

    def list_possible_pos(self, tag: str) -> list[str]:
        """Return the parts of speech that at least one in thirty words with `tag` has, by frequency."""
        counts = self._counts.get(tag, np.zeros(0))
        return [self.pos_tags[index] for index in np.argsort(-counts) if counts[index] * 30 >= counts.sum()]


def _compute_spans(forms: list[str]) -> list[tuple[int, int]]:
    return list(itertools.pairwise(itertools.accumulate(map(len, forms), initial=0)))


def split_raw_text(directory: Path, output_directory: Path) -> list[str]:
    """Write raw.txt and held-out.txt, and return the lines of the former."""
    training_lines, held_out = [], []
    for file in sorted(directory.glob("*.txt*")):
        with open_decompressed(str(file)) as stream:
            for number, line in enumerate(stream, 1):
                (training_lines if number % 10 else held_out).append(line.decode().rstrip("\n"))
    for name, lines in (("raw.txt", training_lines), ("held-out.txt", held_out)):
        (output_directory / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return training_lines


def write_labelled_text(lines: list[str], mecab: MeCab, converter: PosConverter, file: Path) -> None:
    """Write `lines` with their tokens, lemmas and parts of speech, as Parquet."""
    with pq.ParquetWriter(file, SCHEMA) as writer:
        for start in range(0, len(lines), 10_000):
            texts = lines[start : start + 10_000]
            row_offsets, analysis_ids, analyses = mecab.analyse(texts)
            # UniDic writes the past tense of 読んだ like the copula, and the treebank does not.
            lemmas = ["た" if fields[CONJUGATION] == "助動詞-タ" else fields[LEMMA] for fields in analyses]
            forms = [fields[FORM] for fields in analyses]
            columns = [pa.array(values).take(analysis_ids) for values in (forms, lemmas)]
            columns.append(converter.convert(row_offsets, analysis_ids, analyses))
            lists = [pa.ListArray.from_arrays(row_offsets.astype(np.int32), column) for column in columns]
            writer.write_table(pa.table([texts, *lists], SCHEMA))


def write_word_list(converter: PosConverter, file: Path) -> None:
    """Write every word of UniDic with its lemma, once for each part of speech that it may have."""
    # A compiled MeCab dictionary ends in its entries' fields; the ninth number of its header is their size.
    compiled = (DICTIONARY_DIRECTORY / "sys.dic").read_bytes()
    entries = compiled[-struct.unpack_from("<10I", compiled)[8] :].decode().split("\0")
    words = set()
    for fields in (entry.split(",") for entry in entries):
        if len(fields) > 10 and fields[8].strip() and not fields[8].startswith('"'):
            words.add((fields[8], fields[10], "-".join(part for part in fields[:4] if part != "*")))
    possible = {tag: converter.list_possible_pos(tag) for tag in {tag for _, _, tag in words}}
    lines = (f"{form}\t{lemma}\t{name}\n" for form, lemma, tag in sorted(words) for name in possible[tag])
    file.write_text("".join(dict.fromkeys(lines)), encoding="utf-8")


def main(raw: str, treebank: str, output: str) -> None:
    """Write the four files."""
    output_directory = Path(output)
    output_directory.mkdir(parents=True, exist_ok=True)
    mecab = MeCab()
    converter = PosConverter(mecab, read_treebank(treebank))
    write_word_list(converter, output_directory / "words.tsv")
    write_labelled_text(
        split_raw_text(Path(raw), output_directory), mecab, converter, output_directory / "labelled.parquet"
    )


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    torch.sparse.check_sparse_tensor_invariants.disable()
    main(*sys.argv[1:])
