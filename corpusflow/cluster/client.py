"""Submit jobs to a Ray cluster through its Jobs API, and monitor them."""

import logging
import re
import secrets
import shlex
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corpusflow import __version__
from corpusflow.cluster import ray_compat
from corpusflow.cluster.packaging import JOB_FILE, package_job
from corpusflow.errors import EXIT_ROWS_REJECTED, CorpusflowError, UsageError
from corpusflow.spec.base import Spec
from corpusflow.storage.uris import redact_location, redact_message

_JOB_ID_PREFIX = "corpusflow-"
_POLL_INTERVAL_SECONDS = 1
_RECONNECT_TIMEOUT_SECONDS = 300
# Ray's informational lines in a job's log, and its warnings about options that corpusflow sets on purpose.
_RAY_INFO_LINE = re.compile(
    r"""^(
        \d{4}-\S+\ \S+\tINFO  # From Python.
        | .*\tWARNING\ .*(Progress\ bars\ disabled|Specifying\ both\ num_cpus\ and\ num_gpus)
        | \[\d{4}-\S+\ \S+\ I\b  # From C++.
        | Running\ entrypoint\ for\ job
    ).*\n""",
    re.MULTILINE | re.VERBOSE,
)
# The failure statuses with which a driver exits after it has printed the cause.
_REPORTED_EXIT_STATUSES = (CorpusflowError.exit_status, UsageError.exit_status, EXIT_ROWS_REJECTED)


class UnreachableError(CorpusflowError):
    """The cluster's dashboard does not respond."""


@dataclass(frozen=True, kw_only=True)
class JobState:
    """The state of a submitted job.

    Attributes:
        job_id: The submission ID.
        name: The name of the job file.
        status: `pending`, `running`, `succeeded`, `succeeded, with rejected rows`, `failed` or `stopped`.
        exit_status: The status with which `submit` exits, or None until the job has ended.
        failure_cause: Ray's explanation of a failure that the job could not report itself, or "".
    """

    job_id: str
    name: str
    status: str
    exit_status: int | None
    failure_cause: str


class ClusterClient:
    """A connection to one cluster's dashboard.

    The constructor and every method raise `UnreachableError` if the dashboard does not respond, and
    `UsageError` if the address, the token or a job ID is invalid.
    """

    def __init__(self, address: str) -> None:
        # Ray treats an address without a scheme as a cluster to join, which would open listeners here.
        if not re.match("https?://", address):
            raise UsageError(
                f"{redact_location(address)} is not a dashboard's URL, such as http://127.0.0.1:8265."
            )
        self._redacted_address = redact_location(address)
        with self._translate_errors():
            self._client = ray_compat.create_job_client(address)

    def submit_job(self, job: Spec, *, name: str, drive_options: Sequence[str]) -> str:
        """Upload `job` and run `corpusflow drive` on it with `drive_options`. Return the job's ID."""
        command = ["python", "-m", "corpusflow", "drive", __version__, JOB_FILE, *drive_options]
        with tempfile.TemporaryDirectory() as directory:
            package_job(job, Path(directory), max_bytes=ray_compat.get_max_upload_bytes())
            with self._translate_errors():
                return self._client.submit_job(
                    entrypoint=shlex.join(command),
                    submission_id=_JOB_ID_PREFIX + secrets.token_hex(4),
                    runtime_env={"working_dir": directory, "env_vars": {"PYTHONUNBUFFERED": "1"}},
                    metadata={"name": name},
                )

    def list_jobs(self) -> list[JobState]:
        """Return the state of every corpusflow job on the cluster, oldest first."""
        with self._translate_errors():
            jobs = sorted(self._client.list_jobs(), key=lambda job: job.start_time or 0)
        return [_build_job_state(job) for job in jobs if (job.submission_id or "").startswith(_JOB_ID_PREFIX)]

    def get_job_state(self, job_id: str) -> JobState:
        """Return the current state of a job."""
        with self._translate_errors(job_id):
            return _build_job_state(self._client.get_job_info(job_id))

    def get_job_log(self, job_id: str) -> str:
        """Return a job's output so far, without Ray's informational lines."""
        with self._translate_errors(job_id):
            return _RAY_INFO_LINE.sub("", self._client.get_job_logs(job_id))

    def stop_job(self, job_id: str) -> bool:
        """Ask a job to stop, and return whether it was still running."""
        with self._translate_errors(job_id):
            return self._client.stop_job(job_id)

    def follow_job(self, job_id: str, on_output: Callable[[str], object]) -> JobState:
        """Pass a job's new output to `on_output` until the job ends, and return its final state.

        A lost connection is retried for up to `_RECONNECT_TIMEOUT_SECONDS`.
        """
        log_offset = 0
        last_response_time = time.monotonic()
        while True:
            try:
                # The state is read first, so that the log of a job that has ended is complete.
                state = self.get_job_state(job_id)
                log = self.get_job_log(job_id)
            except UnreachableError as error:
                if time.monotonic() - last_response_time > _RECONNECT_TIMEOUT_SECONDS:
                    raise UnreachableError(
                        f"{error} The job was not stopped: corpusflow logs {job_id} --follow"
                    ) from None
            else:
                last_response_time = time.monotonic()
                if state.exit_status is not None:
                    on_output(log[log_offset:])
                    return state
                # An incomplete last line is held back, because it may be one of Ray's.
                end_offset = max(log.rfind("\n") + 1, log_offset)
                on_output(log[log_offset:end_offset])
                log_offset = end_offset
            time.sleep(_POLL_INTERVAL_SECONDS)

    @contextmanager
    def _translate_errors(self, job_id: str | None = None) -> Iterator[None]:
        """Convert the exceptions of Ray's client to `CorpusflowError`s."""
        from ray.exceptions import AuthenticationError

        address = self._redacted_address
        logging.disable(logging.WARNING)  # Ray's client logs each upload.
        try:
            yield
        except AuthenticationError:
            raise UsageError(f"{address} refused the token. Set RAY_AUTH_TOKEN to the cluster's.") from None
        except OSError:
            raise UnreachableError(f"No Ray dashboard responds at {address}.") from None
        except RuntimeError as error:
            # The client reports an HTTP status only in the text of a RuntimeError.
            message = redact_message(str(error)).strip()
            if job_id and "status code 404" in message:
                raise UsageError(f"{address} has no job {job_id}. `corpusflow status` lists them.") from None
            if "status code 413" in message:  # A proxy may have a lower limit than the dashboard.
                raise UsageError(
                    f"{address} refused the job's local files as too large (HTTP 413). "
                    "Copy them to s3:// or gs://, and name them by URI."
                ) from None
            if "ray[default]" in message:
                raise UsageError("--address needs the extra `cluster`: pip install '.[cluster]'") from None
            error_type = UnreachableError if re.search(r"status code 50[234]", message) else CorpusflowError
            raise error_type(f"{address}: {message.splitlines()[-1]}") from None
        finally:
            logging.disable(logging.NOTSET)


def _build_job_state(details: Any) -> JobState:
    """Convert Ray's `JobDetails`, in which every non-zero exit status is `FAILED`."""
    status = details.status.value.lower()
    exit_status = None
    failure_cause = ""
    if status == "succeeded":
        exit_status = 0
    elif status == "failed" and details.driver_exit_code in _REPORTED_EXIT_STATUSES:
        exit_status = details.driver_exit_code
    elif details.status.is_terminal():
        exit_status = CorpusflowError.exit_status
        if status == "failed":
            failure_cause = redact_message(details.message or "").partition("\n")[0]
    return JobState(
        job_id=details.submission_id,
        name=(details.metadata or {}).get("name", ""),
        status="succeeded, with rejected rows" if exit_status == EXIT_ROWS_REJECTED else status,
        exit_status=exit_status,
        failure_cause=failure_cause,
    )
