"""The `export` and `join` commands. Their imports are inside the functions, so that `--help` stays fast."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from corpusflow.errors import InputError, UsageError

if TYPE_CHECKING:
    from corpusflow.pipeline.completed_output import CompletedOutput
    from corpusflow.spec.output import Output

# A word list is not an encoding of rows, so it has no writer. It counts the words that `text` would write.
_FREQUENCIES = "frequencies"
_FREQUENCIES_WORD_FORMAT = "text"


def export(
    output_directory: Annotated[
        str, typer.Argument(metavar="OUTPUT_DIR", help="A completed job's directory.")
    ],
    destination: Annotated[
        str, typer.Argument(metavar="DESTINATION", help="A file, or a directory for shards.")
    ],
    format_name: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="NAME",
            help="text, moses, conllu, pyserini, elasticsearch or frequencies.",
        ),
    ] = "text",
    fields: Annotated[
        list[str] | None,
        typer.Option("--field", metavar="NAME", help="tokens, lemmas, pos or morphemes. Repeatable."),
    ] = None,
    parallel_directories: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="OUTPUT_DIR", help="The other side of a parallel corpus."),
    ] = None,
    shards: Annotated[
        bool, typer.Option("--shards", help="Write a directory, with a file for each shard.")
    ] = False,
    bpe_codes: Annotated[
        list[str] | None,
        typer.Option("--bpe", metavar="CODES", help="Apply these BPE codes. Once, or for each side."),
    ] = None,
    merge_count: Annotated[
        int, typer.Option("--learn-bpe", metavar="MERGES", min=0, help="Learn BPE codes, and apply them.")
    ] = 0,
    joint: Annotated[bool, typer.Option("--joint", help="Learn one set of codes for all sides.")] = False,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY.PATH=VALUE",
            help="A key of a job's `output`, such as search.id. Repeatable.",
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier export.")] = False,
) -> None:
    """Write a completed job's tokens for a translation trainer or a search engine."""
    from rich.console import Console
    from rich.text import Text

    from corpusflow.pipeline.completed_output import CompletedOutput
    from corpusflow.pipeline.export import Export
    from corpusflow.spec.loading import load_section
    from corpusflow.spec.output import Output
    from corpusflow.storage.uris import redact_location, resolve_location

    _validate_format_name(format_name)
    if joint and not merge_count:
        raise UsageError("--joint requires --learn-bpe.")
    sources = [
        CompletedOutput(resolve_location(directory, Path.cwd()))
        for directory in (output_directory, *(parallel_directories or ()))
    ]
    writer_name = _FREQUENCIES_WORD_FORMAT if format_name == _FREQUENCIES else format_name
    section: dict[str, Any] = {
        "path": destination,
        "format": writer_name,
        "fields": fields or _select_default_fields(writer_name, sources[0]),
        "bpe": bpe_codes or (),
    }
    output = load_section(Output, section, settings or ())
    _validate_bpe_options(output, format_name, merge_count)

    with Console(file=sys.stderr).status("Reading") as status:
        exporter = Export(sources, output, overwrite, on_progress=lambda step: status.update(Text(step)))
        if format_name == _FREQUENCIES:
            locations = exporter.write_frequencies()
        else:
            locations = exporter.write(shards=shards, merge_count=merge_count, joint=joint)
    print(f"Wrote {', '.join(map(redact_location, locations))}")


def _validate_format_name(format_name: str) -> None:
    from corpusflow.formats.writers.registry import list_formats

    export_formats = [*list_formats(lambda cls: not cls.is_table_format), _FREQUENCIES]
    if format_name not in export_formats:
        raise UsageError(f"There is no format {format_name!r}. Choose from: {', '.join(export_formats)}.")


def _select_default_fields(format_name: str, source: "CompletedOutput") -> Sequence[str]:
    """Return the format's default fields that `source` has. If it has none, return them all."""
    from corpusflow.formats.writers.registry import get_writer_class

    default_fields = get_writer_class(format_name).default_fields
    return [field for field in default_fields if field in source.settings.fields] or default_fields


def _validate_bpe_options(output: "Output", format_name: str, merge_count: int) -> None:
    """Check what `Output` cannot, since `--learn-bpe` and `frequencies` exist only on the command line."""
    if format_name == _FREQUENCIES and (output.bpe or merge_count):
        raise UsageError(f"The format {_FREQUENCIES} counts whole words: omit --bpe and --learn-bpe.")
    if not merge_count:
        return
    if output.bpe:
        raise UsageError("Pass either --bpe or --learn-bpe, not both.")
    try:
        output.validate_bpe_support("--learn-bpe")
    except ValueError as error:
        raise UsageError(f"{error}.") from None


def join(
    file: Annotated[str, typer.Argument(help="A translation system's output; - is standard input.")] = "-",
    moses: Annotated[bool, typer.Option("--moses", help="Undo Moses' escapes too.")] = False,
    keep_spaces: Annotated[
        bool, typer.Option("--keep-spaces", help="For a language that is written with spaces.")
    ] = False,
) -> None:
    """Undo BPE and segmentation, line by line. A space stays between Latin words."""
    from corpusflow.formats.detokenise import detokenise_line
    from corpusflow.storage.files import open_decompressed
    from corpusflow.storage.uris import redact_location

    with sys.stdin.buffer if file == "-" else open_decompressed(file) as lines:
        for line_number, line in enumerate(lines, 1):
            try:
                text = line.decode("utf-8-sig" if line_number == 1 else "utf-8")
            except UnicodeDecodeError:
                source_name = "standard input" if file == "-" else redact_location(file)
                raise InputError(f"{source_name}, line {line_number}: this is not UTF-8.") from None
            sys.stdout.buffer.write(
                detokenise_line(text, moses=moses, keep_spaces=keep_spaces).encode() + b"\n"
            )
            sys.stdout.buffer.flush()


def schema() -> None:
    """Print the JSON Schema of job files, for an editor's completion."""
    from corpusflow.spec.loading import build_job_schema

    print(json.dumps(build_job_schema(), indent=1))
