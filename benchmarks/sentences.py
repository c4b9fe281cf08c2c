"""Score sentence ends on a treebank whose sentences are joined into paragraphs of five."""

import argparse
import itertools

from corpusflow.formats.treebank import read_treebank
from corpusflow.metrics.words import compute_f1
from corpusflow.text.sentences import split_sentences

SENTENCES_PER_PARAGRAPH = 5


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gold", help="a treebank file")
    texts = read_treebank(parser.parse_args().gold)["text"].to_pylist()
    groups = [
        texts[start : start + SENTENCES_PER_PARAGRAPH]
        for start in range(0, len(texts), SENTENCES_PER_PARAGRAPH)
    ]
    paragraphs = ["".join(group) for group in groups]
    # The end of a paragraph is known, so it is not counted.
    expected = {
        (row, end) for row, group in enumerate(groups) for end in itertools.accumulate(map(len, group[:-1]))
    }
    predicted = {
        (sentence["row"], sentence["end"])
        for sentence in split_sentences(paragraphs).to_pylist()
        if sentence["end"] < len(paragraphs[sentence["row"]])
    }
    f1 = compute_f1(len(expected & predicted), len(predicted), len(expected))
    print(f"F1 {f1:.2f} over {len(expected)} sentence ends")


if __name__ == "__main__":
    main()
