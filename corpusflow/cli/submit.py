"""The commands that run a job file: `submit`, and `drive`, its counterpart on a cluster."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from corpusflow import __version__
from corpusflow.cli.cluster import ADDRESS_OPTION, submit_to_cluster
from corpusflow.errors import EXIT_ROWS_REJECTED, UsageError

if TYPE_CHECKING:
    from corpusflow.cluster.attach import RayConnector

Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="First remove what corpusflow wrote to the output directory.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Validate the job and print what it would do.")]


def submit_job(
    job_file: Annotated[Path, typer.Argument(metavar="JOB.yaml", help="The job file.")],
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="URI", help="Read this file, directory or glob instead. Repeatable."),
    ] = None,
    output: Annotated[
        str | None, typer.Option(metavar="URI", help="Write to this directory instead.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY.PATH=VALUE", help="Override a key of the job file. Repeatable."),
    ] = None,
    overwrite: Overwrite = False,
    dry_run: DryRun = False,
    address: Annotated[str | None, ADDRESS_OPTION] = None,
    detach: Annotated[
        bool, typer.Option("--detach", help="With --address: print the job's ID, and do not wait.")
    ] = False,
) -> None:
    """Run a job file, or resume it if it was interrupted."""
    from corpusflow.cluster.embedded import start_embedded_ray
    from corpusflow.spec.loading import load_job

    job = load_job(job_file, inputs or (), output, overrides or ())
    if address:
        drive_options = []
        if overwrite:
            drive_options.append("--overwrite")
        if dry_run:
            drive_options.append("--dry-run")
        exit_status = submit_to_cluster(
            job, name=job_file.name, address=address, drive_options=drive_options, detach=detach
        )
    elif detach:
        raise UsageError("--detach needs --address: without a cluster, the job ends with this command.")
    else:
        exit_status = _run_job(
            job,
            overwrite=overwrite,
            dry_run=dry_run,
            connect_to_ray=lambda _input_locations, _output_locations: start_embedded_ray(),
            on_cluster=False,
        )
    raise typer.Exit(exit_status)


def drive_job(
    version: Annotated[str, typer.Argument(help="The version of corpusflow that the job was written for.")],
    job_file: Path,
    overwrite: Overwrite = False,
    dry_run: DryRun = False,
    allow_rejected: Annotated[
        bool, typer.Option("--allow-rejected", help="Exit with 0, not 3, if some rows were rejected.")
    ] = False,
) -> None:
    """Run a job file on the cluster that this process is on. `submit --address` and KubeRay call this."""
    from corpusflow.cluster.attach import attach_to_ray, check_version
    from corpusflow.spec.loading import load_job

    check_version(installed=__version__, expected=version, host_description="The cluster")
    exit_status = _run_job(
        load_job(job_file),
        overwrite=overwrite,
        dry_run=dry_run,
        connect_to_ray=attach_to_ray,
        on_cluster=True,
    )
    raise typer.Exit(0 if allow_rejected and exit_status == EXIT_ROWS_REJECTED else exit_status)


def _run_job(
    job: Any, *, overwrite: bool, dry_run: bool, connect_to_ray: "RayConnector", on_cluster: bool
) -> int:
    """Run a job of any kind from this process, and return its exit status."""
    from corpusflow.spec.annotate import AnnotateJob

    if isinstance(job, AnnotateJob):
        from corpusflow.cli import annotate

        return annotate.run_annotate_job(job, overwrite, dry_run, connect_to_ray, on_cluster)

    from corpusflow.cli import train

    train.run_training_job(job, overwrite, dry_run, connect_to_ray)
    return 0
