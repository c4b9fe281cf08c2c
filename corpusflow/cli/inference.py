"""The commands that use a model without a job: `segment`, `evaluate` and `models`.

Typer derives each command's name from its function's, and shows the docstring as its help.
"""

import io
import json
import sys
from typing import Annotated, cast

import typer

ModelOption = Annotated[str, typer.Option(metavar="NAME", help="A bundled model, a directory or a URI.")]
LemmatiserOption = Annotated[
    str | None, typer.Option(metavar="PATH", help="A sequence-to-sequence model, for the lemmas.")
]
DeviceOption = Annotated[str, typer.Option(metavar="cpu|cuda", help="Where a neural model runs.")]


def segment(
    file: Annotated[str, typer.Argument(help="UTF-8 text, compressed or not; - is standard input.")] = "-",
    model: ModelOption = "ja-fast",
    fields: Annotated[
        list[str] | None,
        typer.Option(
            "--field",
            metavar="tokens|lemmas|pos|morphemes",
            help="What to write; tokens by default. Repeat it to write several, as token|pos. "
            "Beside another field, starts and ends are allowed too.",
        ),
    ] = None,
    dictionary: Annotated[
        str | None, typer.Option(metavar="FILE", help="Words that are always tokens.")
    ] = None,
    dictionary_encoding: Annotated[
        str, typer.Option(metavar="NAME", help="The encoding of --dictionary, such as euc-jp.")
    ] = "utf-8",
    patterns: Annotated[
        list[str] | None,
        typer.Option("--pattern", metavar="REGEX", help="Keep each match as one token. Repeatable."),
    ] = None,
    sentences: Annotated[bool, typer.Option("--sentences", help="Write a line for each sentence.")] = False,
    protect: Annotated[bool, typer.Option(help="Keep URLs, e-mail addresses and numbers whole.")] = True,
    separator: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Between the morphemes of a word; // by default.")
    ] = None,
    lemmatiser: LemmatiserOption = None,
    device: DeviceOption = "cpu",
) -> None:
    """Write a line for each line of input, with one space between tokens."""
    from corpusflow.formats.lines import MORPHEME_SEPARATOR
    from corpusflow.models.loading import load
    from corpusflow.models.streaming import segment_stream
    from corpusflow.storage.files import open_decompressed
    from corpusflow.storage.uris import redact_location

    annotator = load(
        model,
        device=device,
        protect=protect,
        dictionary=dictionary,
        dictionary_encoding=dictionary_encoding,
        patterns=patterns or (),
        lemmatiser=lemmatiser,
    )
    is_stdin = file == "-"
    with sys.stdin.buffer if is_stdin else open_decompressed(file) as source:
        segment_stream(
            annotator,
            source=cast(io.BufferedIOBase, source),
            sink=sys.stdout.buffer,
            source_name="standard input" if is_stdin else redact_location(file),
            fields=fields or ["tokens"],
            by_sentence=sentences,
            separator=MORPHEME_SEPARATOR if separator is None else separator,
        )


def evaluate(
    gold: Annotated[str, typer.Argument(help="CoNLL-U or a .seg file, compressed or not.")],
    model: ModelOption,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    lemmatiser: LemmatiserOption = None,
    unconstrained: Annotated[
        bool, typer.Option("--unconstrained", help="Let a sequence-to-sequence model output any string.")
    ] = False,
    device: DeviceOption = "cpu",
) -> None:
    """Score a model on gold data, from 0 to 100."""
    from corpusflow.formats.treebank import read_treebank
    from corpusflow.models.evaluation import evaluate_bundle

    scores = evaluate_bundle(
        model, read_treebank(gold), lemmatiser=lemmatiser, device=device, constrained=not unconstrained
    )
    if as_json:
        print(json.dumps(scores))
    else:
        print("\n".join(f"{name:<19}{score:6.2f}" for name, score in scores.items()))


def models() -> None:
    """List the bundled models."""
    from corpusflow.models.bundle import list_bundled_models, read_metadata

    for name in list_bundled_models():
        metadata = read_metadata(name)
        dev_scores = metadata.training["dev"]
        metric = "morpheme_f1" if "morpheme_f1" in dev_scores else "word_f1"
        score = f"{metric} on dev {dev_scores[metric]:.2f}"
        print(f"{name:<10}{metadata.kind:<10}{score:<27}{', '.join(metadata.fields)}")
