"""Index passages with bm25s, from corpusflow's search export and from its peers, and score the queries."""

import argparse
import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import bm25s
import numpy as np
from peer_libraries import load_mecab, load_sudachi
from timing import time_command

import corpusflow
from corpusflow.storage.files import read_lines

CUTOFF = 10


@dataclass(frozen=True)
class Index:
    """The terms of each passage, and the function that gives the terms of a query."""

    documents: list[list[str]]
    analyse: Callable[[str], list[str]]


def build_corpusflow_indices(
    passages_file: Path, model: str, directory: Path, settings: list[str]
) -> dict[str, Index]:
    """Follow the whole recipe: a job, an export, and the analyser that its manifest gives."""
    job_file = Path(__file__).parents[1] / "jobs/segment_ja.yaml"
    overrides = [f"model={model}", "input.column=[title, text]", "output.fields=[tokens, lemmas, pos]"]
    options = [f"--set={override}" for override in overrides]
    time_command("submit", job_file, "--input", passages_file, "--output", directory / model, *options)
    indices = {}
    for field in ("lemmas", "tokens"):
        export = directory / f"{model}-{field}"
        options = [f"--set={setting}" for setting in settings]
        time_command("export", directory / model, export, "--format=pyserini", f"--field={field}", *options)
        lines = [line for part in sorted(export.glob("part-*")) for line in read_lines(str(part))]
        documents = [json.loads(line)["contents"].split() for line in lines]
        indices[f"corpusflow {model}, {field}"] = Index(documents, corpusflow.query_analyser(export))
    return indices


def build_peer_indices(passages: list[dict[str, str]]) -> dict[str, Index]:
    """Index character bigrams, and the lemmas of MeCab and of Sudachi."""
    mecab, sudachi = load_mecab(), load_sudachi()
    analysers = {
        "character bigrams": lambda text: [text[start : start + 2] for start in range(len(text) - 1)],
        "MeCab + UniDic, lemmas": lambda text: mecab.analyse(text)[1],
        "Sudachi, lemmas": lambda text: sudachi.analyse(text)[1],
    }
    return {
        name: Index([analyse(passage["title"]) + analyse(passage["text"]) for passage in passages], analyse)
        for name, analyse in analysers.items()
    }


def score_index(index: Index, queries: list[str], relevant_passages: np.ndarray) -> list[float]:
    """Return nDCG@10, recall@10 and recall@1. Each query has one relevant passage."""
    engine = bm25s.BM25()
    engine.index(index.documents, show_progress=False)
    retrieved, _ = engine.retrieve(
        [index.analyse(query) or [""] for query in queries], k=CUTOFF, show_progress=False
    )
    hit_rates = (retrieved == relevant_passages[:, None]).mean(axis=0) * 100
    return [hit_rates @ (1 / np.log2(np.arange(CUTOFF) + 2)), hit_rates.sum(), hit_rates[0]]


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="with passages.jsonl.xz and queries.jsonl.xz")
    parser.add_argument("--split", choices=["dev", "test"], default="dev")
    parser.add_argument("--set", action="append", default=[], help="search.KEY=VALUE, for the export")
    options = parser.parse_args()
    passages_file = options.directory / "passages.jsonl.xz"
    passages = list(map(json.loads, read_lines(str(passages_file))))
    all_queries = map(json.loads, read_lines(str(options.directory / "queries.jsonl.xz")))
    queries = [query for query in all_queries if query["split"] == options.split]
    passage_indices = {passage["id"]: index for index, passage in enumerate(passages)}
    relevant_passages = np.array([passage_indices[query["passage_id"]] for query in queries])
    indices = build_peer_indices(passages)
    with tempfile.TemporaryDirectory() as directory:
        for model in ("ja-fast", "ja"):
            indices |= build_corpusflow_indices(passages_file, model, Path(directory), options.set)
    print("| terms | nDCG@10 | recall@10 | recall@1 |\n|---|---|---|---|")
    for name, index in indices.items():
        scores = score_index(index, [query["query"] for query in queries], relevant_passages)
        print(f"| {name} |", *(f"{score:.2f} |" for score in scores))


if __name__ == "__main__":
    main()
