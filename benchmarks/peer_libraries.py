"""Each tokeniser library, called in its fastest reasonable way.

As a script, `peer_libraries.py TEXT LOADER [ARGUMENT]`, it loads one and answers the requests of peers.py.
"""

import functools
import json
import lzma
import resource
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timing import measure_seconds

Analysis = tuple[list[str], list[str] | None]  # tokens, and lemmas if the tool has them
RESPONSE_PREFIX = "response "


@dataclass(frozen=True)
class Library:
    """A loaded tokeniser.

    Attributes:
        timed_calls: By the name of what they return. Each takes all the lines.
        analyse: Analyses one text, for scoring only.
        prepare_input: Converts the lines to the library's input type, outside the timed section.
    """

    timed_calls: dict[str, Callable[[Any], object]]
    analyse: Callable[[str], Analysis]
    prepare_input: Callable[[list[str]], Any] = list


def call_per_line(function: Callable[[str], object]) -> Callable[[Sequence[str]], None]:
    """Return a function that calls `function` on each line, and drops the results."""

    def call(lines: Sequence[str]) -> None:
        for line in lines:
            function(line)

    return call


def split_pairs(pairs: Sequence[tuple[str, str]]) -> Analysis:
    """Split (form, lemma) pairs into two lists, dropping white space. An empty lemma is the form."""
    words = [(form, lemma or form) for form, lemma in pairs if form.strip()]
    return [form for form, _ in words], [lemma for _, lemma in words]


def load_mecab() -> Library:
    """MeCab with unidic-lite, through output formats, which are faster than node objects."""
    import fugashi
    import unidic_lite

    options = f"-r '{unidic_lite.DICDIR}/mecabrc' -d '{unidic_lite.DICDIR}'"
    parse_words = fugashi.GenericTagger(f"{options} -Owakati").parse
    parse_lemmas = fugashi.GenericTagger(f"{options} -O '' -F '%m\\t%f[10]\\n' -U '%m\\t%m\\n' -E ''").parse
    return Library(
        timed_calls={
            "words": call_per_line(parse_words),
            "lemmas": call_per_line(parse_lemmas),
            "one text": call_per_line(lambda text: parse_words(text).split()),
        },
        analyse=lambda text: split_pairs(
            [line.partition("\t")[::2] for line in parse_lemmas(text).split("\n")]
        ),
    )


def load_sudachi() -> Library:
    """SudachiPy with its core dictionary, in mode A."""
    import sudachipy

    tokenise = sudachipy.Dictionary().tokenizer(sudachipy.SplitMode.A).tokenize

    def parse_lemmas(text: str) -> list[tuple[str, str]]:
        return [(word.surface(), word.dictionary_form()) for word in tokenise(text)]

    return Library(
        timed_calls={
            "words": call_per_line(lambda text: [word.surface() for word in tokenise(text)]),
            "lemmas": call_per_line(parse_lemmas),
        },
        analyse=lambda text: split_pairs(parse_lemmas(text)),
    )


def load_vaporetto(model_file: str) -> Library:
    """Vaporetto with an xz-compressed model."""
    import vaporetto

    tokeniser = vaporetto.Vaporetto(lzma.decompress(Path(model_file).read_bytes()))
    return Library(
        timed_calls={"words": call_per_line(tokeniser.tokenize_to_string)},
        analyse=lambda text: (" ".join(word.surface() for word in tokeniser.tokenize(text)).split(), None),
    )


def load_nagisa() -> Library:
    """nagisa with its own model."""
    import nagisa

    def analyse(text: str) -> Analysis:
        # It returns normalised text, so the words are taken from the original wherever the lengths agree.
        words, original = " ".join(nagisa.wakati(text)).split(), "".join(text.split())
        if sum(map(len, words)) != len(original):
            return words, None
        characters = iter(original)
        return ["".join(next(characters) for _ in word) for word in words], None

    return Library(timed_calls={"words": call_per_line(nagisa.wakati)}, analyse=analyse)


def load_corpusflow(name: str) -> Library:
    """A corpusflow model. It is timed with its default settings, and scored with no protected spans."""
    import pyarrow as pa

    import corpusflow

    model = corpusflow.load(name)
    load_unprotected = functools.cache(lambda: corpusflow.load(name, protect=False))
    return Library(
        timed_calls={
            "words": lambda texts: model.annotate(texts, ["tokens"]),
            "lemmas": lambda texts: model.annotate(texts, ["tokens", "lemmas", "starts", "ends"]),
            "one text": call_per_line(model.tokens),
        },
        analyse=lambda text: (load_unprotected().tokens(text), load_unprotected().lemmas(text)),
        prepare_input=pa.array,
    )


def serve_requests(library: Library, text_file: Path) -> None:
    """Answer a JSON request on each line, so that the tools can alternate and meet the same load."""
    library.timed_calls["words"](library.prepare_input(["本を読んだ。"]))
    # Linux's ru_maxrss would count the parent's memory too.
    status_file = Path("/proc/self/status")
    peak_kb = int(status_file.read_text().split("VmHWM:")[1].split()[0]) if status_file.exists() else 0
    usage = resource.getrusage(resource.RUSAGE_SELF)
    send_response(
        {
            "calls": list(library.timed_calls),
            "seconds": usage.ru_utime + usage.ru_stime,
            "memory_mb": peak_kb / 1024,
        }
    )
    lines = text_file.read_text(encoding="utf-8").rstrip("\n").split("\n")
    short_lines = [line for line in lines if 10 <= len(line) <= 30]
    for request in map(json.loads, sys.stdin):
        if "analyse" in request:
            send_response([library.analyse(text) for text in request["analyse"]])
            continue
        call, is_one_text = library.timed_calls[request["call"]], request["call"] == "one text"
        sample = (short_lines if is_one_text else lines)[:: request["line_step"]]
        inputs = sample if is_one_text else library.prepare_input(sample)
        call(inputs[:2])
        send_response(
            sum(map(len, sample)) / measure_seconds(functools.partial(call, inputs), time.process_time)
        )


def send_response(value: object) -> None:
    """Print `value` with a prefix that tells it from whatever a library prints."""
    print(RESPONSE_PREFIX + json.dumps(value), flush=True)


if __name__ == "__main__":
    serve_requests(globals()[f"load_{sys.argv[2]}"](*sys.argv[3:]), Path(sys.argv[1]))
