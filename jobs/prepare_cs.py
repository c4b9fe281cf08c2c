"""Write Czech words for a teacher to label: those of wordfreq, without the dev and test words.

    python jobs/prepare_cs.py data/morph-cs-sig22-word out/words-cs.txt

It needs the `wordfreq` package, whose data is under CC BY-SA 4.0.
"""

import sys
from pathlib import Path

import wordfreq

from corpusflow.formats.treebank import read_treebank


def main(gold_directory: str, output_file: str) -> None:
    """Write one word on each line."""
    tables = (read_treebank(f"{gold_directory}/{split}.seg.xz") for split in ("dev", "test"))
    held_out = {text.lower() for table in tables for text in table["text"].to_pylist()}
    words = [word for word in wordfreq.iter_wordlist("cs") if word.isalpha() and word not in held_out]
    Path(output_file).parent.mkdir(parents=True, exist_ok=True)
    Path(output_file).write_text("\n".join(words) + "\n", encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
