"""The `report` command. Its imports are inside the functions, so that `--help` stays fast."""

from pathlib import Path
from typing import Annotated

import typer

from corpusflow.errors import UsageError

# A report's signature is within this many bytes of its start.
_SIGNATURE_SEARCH_BYTES = 200


def report(
    output_directory: Annotated[str, typer.Argument(metavar="OUTPUT", help="A completed job's directory.")],
    destination: Annotated[
        str | None,
        typer.Option("--to", metavar="FILE", help="By default, NAME-report.html in the working directory."),
    ] = None,
) -> None:
    """Write an HTML report of a completed corpus job, or of a grid of sequence-to-sequence variants."""
    from corpusflow.pipeline.completed_output import CompletedOutput
    from corpusflow.pipeline.report_data import collect_report_data
    from corpusflow.reports.corpus import render_corpus_report
    from corpusflow.reports.seq2seq import read_results, render_seq2seq_report
    from corpusflow.storage.filesystem import write_atomic
    from corpusflow.storage.uris import get_file_name, redact_location, resolve_location

    location = resolve_location(output_directory, Path.cwd())
    report_location = resolve_location(destination or f"{get_file_name(location)}-report.html", Path.cwd())
    _validate_destination(report_location, location)
    if results := read_results(location):
        page = render_seq2seq_report(location, results)
    else:
        page = render_corpus_report(collect_report_data(CompletedOutput(location)))
    write_atomic(report_location, page)
    print(f"Wrote {redact_location(report_location)}")


def _validate_destination(report_location: str, output_directory: str) -> None:
    """Raise UsageError if the report would be inside the output, or would replace another kind of file."""
    from corpusflow.reports.rendering import SIGNATURE
    from corpusflow.storage.files import open_raw
    from corpusflow.storage.filesystem import get_file_info
    from corpusflow.storage.uris import get_relative_path, redact_location

    if get_relative_path(report_location, output_directory) is not None:
        raise UsageError(
            f"Use --to to write the report outside {redact_location(output_directory)}: "
            "readers of a dataset load every file in it."
        )
    if not get_file_info(report_location):
        return
    with open_raw(report_location) as existing_file:
        if SIGNATURE not in existing_file.read(_SIGNATURE_SEARCH_BYTES):
            raise UsageError(
                f"{redact_location(report_location)} exists and is not a report. Name another file with --to."
            )
