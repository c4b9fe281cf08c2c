"""Write synthetic Chinese text for a teacher to label, where real text is scarce.

    python jobs/prepare_zh.py data/ud-zh-gsd/train.conllu.xz data/raw-zh/words-traditional.txt

Each of wordfreq's more frequent words, in traditional characters, stands between words of the training set.
It needs the packages `wordfreq`, whose data is under CC BY-SA 4.0, and `opencc`.
"""

import random
import sys
from pathlib import Path

import opencc
import wordfreq

from corpusflow.formats.treebank import read_treebank

WORD_COUNT, REPEATED_WORD_COUNT, WORDS_PER_LINE = 200_000, 60_000, 15


def main(train_file: str, output_file: str) -> None:
    """Write the synthetic lines."""
    han_words = [word for word in wordfreq.iter_wordlist("zh") if all("一" <= char <= "鿿" for char in word)]
    words = opencc.OpenCC("s2tw").convert("\n".join(han_words[:WORD_COUNT])).split("\n")
    words += words[:REPEATED_WORD_COUNT] * 2
    neighbours = [word for row in read_treebank(train_file)["tokens"].to_pylist() for word in row]
    generator = random.Random(0)
    generator.shuffle(words)
    lines = (
        "".join(word + generator.choice(neighbours) for word in words[start : start + WORDS_PER_LINE])
        for start in range(0, len(words), WORDS_PER_LINE)
    )
    Path(output_file).write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
