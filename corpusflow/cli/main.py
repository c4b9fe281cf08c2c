"""The `corpusflow` command: its subcommands, signal handling, and the exit status of each error.

Each subcommand imports its dependencies when it runs, so that `--help` is fast.
"""

import signal
import sys
import traceback

import typer

from corpusflow.cli.cluster import print_logs, print_status, stop_job
from corpusflow.cli.export import export, join, schema
from corpusflow.cli.inference import evaluate, models, segment
from corpusflow.cli.report import report
from corpusflow.cli.submit import drive_job, submit_job
from corpusflow.errors import CorpusflowError
from corpusflow.storage.uris import redact_message

app = typer.Typer(
    help="Segment and lemmatise corpora.",
    no_args_is_help=True,
    # Typer's tracebacks would show local variables, which may hold credentials.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("submit")(submit_job)
app.command("status")(print_status)
app.command("logs")(print_logs)
app.command("stop")(stop_job)
app.command("report")(report)
app.command("export")(export)
app.command("segment")(segment)
app.command("join")(join)
app.command("evaluate")(evaluate)
app.command("models")(models)
app.command("schema")(schema)
app.command("drive", hidden=True)(drive_job)


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    # Slurm, Kubernetes and `corpusflow stop` send SIGTERM. Like Ctrl-C, it raises KeyboardInterrupt.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="corpusflow")
    except CorpusflowError as error:
        print(f"corpusflow: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except Exception:
        # A bug in corpusflow. A library's message in the traceback may still contain a URI's credentials.
        print(redact_message(traceback.format_exc()), end="", file=sys.stderr)
        sys.exit(CorpusflowError.exit_status)
