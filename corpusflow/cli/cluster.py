"""The commands that act on a remote cluster: `status`, `logs`, `stop`, and `submit --address`."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from corpusflow.errors import EXIT_INTERRUPTED, CorpusflowError, UsageError

if TYPE_CHECKING:
    from corpusflow.cluster.client import ClusterClient
    from corpusflow.spec.base import Spec

ADDRESS_OPTION = typer.Option(metavar="URL", envvar="RAY_ADDRESS", help="The dashboard of a Ray cluster.")
Address = Annotated[str, ADDRESS_OPTION]
JobId = Annotated[str, typer.Argument(metavar="ID", help="The job ID that `submit` printed.")]


def print_status(
    address: Address, job_id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None
) -> None:
    """Print the status of one job on a cluster, or of all of them."""
    client = _create_client(address)
    states = [client.get_job_state(job_id)] if job_id else client.list_jobs()
    for state in states:
        print(f"{state.job_id}  {state.status}  {state.name}  {state.failure_cause}".rstrip())


def print_logs(
    job_id: JobId,
    address: Address,
    follow: Annotated[
        bool, typer.Option("--follow", help="Wait for the job, and exit with its status.")
    ] = False,
) -> None:
    """Print the output of a job on a cluster."""
    client = _create_client(address)
    if follow:
        raise typer.Exit(_follow_job(client, job_id))
    print(client.get_job_log(job_id), end="")


def stop_job(job_id: JobId, address: Address) -> None:
    """Stop a job on a cluster. Submitting it again resumes it."""
    was_running = _create_client(address).stop_job(job_id)
    print(f"Stopping {job_id}." if was_running else f"{job_id} had already ended.")


def submit_to_cluster(
    job: "Spec", *, name: str, address: str, drive_options: Sequence[str], detach: bool
) -> int:
    """Submit `job` and, unless `detach` is set, print its log until it ends. Return the exit status."""
    client = _create_client(address)
    job_id = client.submit_job(job, name=name, drive_options=drive_options)
    if detach:
        print(job_id)
        return 0
    print(f"Submitted as {job_id}.", file=sys.stderr)
    return _follow_job(client, job_id)


def _follow_job(client: "ClusterClient", job_id: str) -> int:
    try:
        state = client.follow_job(job_id, lambda text: print(text, end="", flush=True))
    except KeyboardInterrupt:
        print(f"The job is still running. To stop it: corpusflow stop {job_id}", file=sys.stderr)
        return EXIT_INTERRUPTED
    if state.status == "failed" and "No module named corpusflow" in client.get_job_log(job_id):
        raise UsageError("The cluster has no corpusflow. Install this version on every node.")
    if state.failure_cause or state.status == "stopped":
        cause = state.failure_cause or "The job was stopped."
        raise CorpusflowError(f"{cause} Submit again to resume: finished work is kept.")
    return state.exit_status or 0


def _create_client(address: str) -> "ClusterClient":
    from corpusflow.cluster.client import ClusterClient

    return ClusterClient(address)
