"""Resolve the `input` section of a job to files, and detect files that change during the job."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

from corpusflow.errors import UsageError
from corpusflow.formats.readers.base import InputFile
from corpusflow.formats.readers.discovery import expand_pattern, list_dataset_files, make_input_file
from corpusflow.formats.readers.partitioning import assign_partitions
from corpusflow.pipeline.output_directory import is_corpusflow_file
from corpusflow.spec.annotate import AnnotateJob
from corpusflow.storage.filesystem import get_file_info
from corpusflow.storage.uris import get_file_name, get_relative_path, is_http_url, redact_location

_MAX_CONCURRENT_REQUESTS = 16


def find_inputs(job: AnnotateJob) -> list[InputFile]:
    """Return the job's input files in order, each once.

    A directory or a glob never yields the job's own file, output, dictionary, BPE codes or models.

    Raises:
        UsageError: A path matches no file, or one file is given with two different queries or users.
    """
    dataset = job.input.dataset
    patterns = list_dataset_files(**dataset.model_dump()) if dataset else job.input.paths
    format_name = None if dataset else job.input.format  # The names of a dataset's files select its reader.
    sources: dict[str, InputFile] = {}
    for pattern in patterns:
        has_match = False
        # A location that the pattern explicitly points into is not excluded.
        is_inside_output = get_relative_path(pattern, job.output.path) is not None
        resources = [path for path in _list_resources(job) if get_relative_path(pattern, path) is None]
        for location, info in expand_pattern(pattern):
            output_name = get_relative_path(location, job.output.path)
            if output_name is not None and (is_corpusflow_file(output_name) or not is_inside_output):
                continue
            if any(_is_within(location, resource) for resource in resources):
                continue
            has_match = True
            source = make_input_file(location, info, format_name)
            if sources.setdefault(source.name, source).location != location:
                raise UsageError(
                    f"{source.name} is given twice, with another query or user. Download the files first."
                )
        if not has_match:
            raise UsageError(f"No input file matches {redact_location(pattern)}.")
    if not sources:
        raise UsageError("The dataset has no rows.")
    return assign_partitions(list(sources.values()), root=patterns[0] if len(patterns) == 1 else None)


def _list_resources(job: AnnotateJob) -> list[str]:
    """Return the files and directories, other than the input and the output, that belong to the job."""
    model_names = [job.model, job.lemmatiser, *job.models.values()]
    # The name of a bundled model has no slash, and a resolved path or URI has.
    model_locations = [name for name in model_names if name and "/" in name]
    files = [location for location in (job.job_file, job.dictionary) if location]
    return [*files, *job.output.bpe, *model_locations]


def _is_within(location: str, resource: str) -> bool:
    """Return whether `location` is the file `resource`, or is in that directory."""
    # Comparing the names first avoids resolving the symlinks of every input file.
    if unquote(get_file_name(resource)) not in unquote(location):
        return False
    return get_relative_path(location, resource) is not None


def find_changed_inputs(sources: list[InputFile]) -> list[InputFile]:
    """Return the files whose size or version has changed since they were listed.

    HTTP files are not checked, because a signed URL may have expired.
    """
    checked_sources = [source for source in sources if not is_http_url(source.location)]
    with ThreadPoolExecutor(_MAX_CONCURRENT_REQUESTS) as pool:
        infos = pool.map(lambda source: get_file_info(source.location, wait_for_server=True), checked_sources)
        return [source for source, info in zip(checked_sources, infos, strict=True) if info != source.info]
