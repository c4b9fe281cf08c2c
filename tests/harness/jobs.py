"""Build corpora and jobs for tests, run them, and read what they wrote."""

import base64
import functools
import itertools
import json
import random
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import corpusflow
from corpusflow.pipeline.completed_output import CompletedOutput
from corpusflow.pipeline.job import run
from corpusflow.spec.annotate import AnnotateJob

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests/formats/cases"
SENTENCES = (ROOT / "jobs/sample/ja.txt").read_text(encoding="utf-8").splitlines()


def make_sentences(count):
    """Return `count` distinct Japanese sentences, so that a reordered row is detected."""
    generator = random.Random(count)
    return [f"{index} {generator.choice(SENTENCES)}" for index in range(count)]


def encode_text_lines(rows):
    """Return a UTF-8 line for each row."""
    return "".join(f"{row}\n" for row in rows).encode()


def encode_jsonl(rows):
    """Return a line of JSON for each row."""
    return encode_text_lines(json.dumps(row, ensure_ascii=False) for row in rows)


def write_file(path, content):
    """Write text or bytes to `path`, creating its directory, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def make_job(paths, output, *, model="ja-fast", output_format="parquet", fields=None, **input_keys):
    """Return a job from one path or a list of them to the directory `output`, in `output_format`."""
    input_paths = [str(path) for path in (paths if isinstance(paths, list) else [paths])]
    output_keys = {"path": str(output), "format": output_format}
    if fields:
        output_keys["fields"] = fields
    return AnnotateJob(model=model, input={"paths": input_paths, **input_keys}, output=output_keys)


def replace_job(job, output=None, **keys):
    """Return a copy of `job` with other values for top-level `keys`, and for the keys in `output`."""
    return AnnotateJob(**job.model_dump() | keys | {"output": job.output.model_dump() | (output or {})})


def write_job_file(job, directory):
    """Write `job` to `job.yaml` in `directory`, and return that path."""
    return write_file(directory / "job.yaml", job.model_dump_json())


class Interrupted(BaseException):
    """Stops a job from its progress callback, as Ctrl-C would."""


def run_job(job, executor, *, overwrite=False, stop_after=None, on_progress=None):
    """Run `job` with the real driver. Returns its `Summary`, or None if it was stopped.

    Pass the `executor` fixture to test both executors. With `stop_after`, the job has one worker and is
    interrupted after that many commits: exactly that many on the local executor, at least that many on Ray.
    """
    resources = job.resources.model_dump() | {"executor": executor}
    if stop_after is not None:
        resources["workers"] = 1
    commit_counts = itertools.count()

    def handle_progress(progress):
        if on_progress:
            on_progress(progress)
        if next(commit_counts) == stop_after:
            raise Interrupted

    with suppress(Interrupted):
        return run(replace_job(job, resources=resources), handle_progress, overwrite=overwrite)


def run_locally(job, overwrite=False, stop_after=None):
    """Run `job` on one local thread, so that shards and their errors come in input order."""
    job = replace_job(job, resources={"workers": 1})
    return run_job(job, "local", overwrite=overwrite, stop_after=stop_after)


def run_to_table(job):
    """Run a job whose format is Parquet, and return its output as pyarrow reads the directory."""
    run_locally(job)
    return pq.read_table(job.output.path)


@functools.cache
def load_model(name="ja-fast"):
    """Return a model that all tests share."""
    return corpusflow.load(name)


def tokenise_texts(texts, name="ja-fast"):
    """Return the tokens of each text, through the Python API."""
    return load_model(name).annotate(texts, ["tokens"])["tokens"].to_pylist()


def list_parts(directory):
    """Return the part files of an output directory, in row order."""
    return sorted(Path(directory).glob("part-*"))


def get_part_mtimes(directory):
    """Return each part's modification time, by file name, to detect a rewrite."""
    return {part.name: part.stat().st_mtime_ns for part in list_parts(directory)}


def read_output_table(directory):
    """Return the rows of a completed job in any table format."""
    output = CompletedOutput(str(directory))
    return pa.concat_tables(output.read_table(part) for part in output.parts)


def read_result_files(directory):
    """Return, by file name, the content of the parts, the rejected rows and the manifest."""
    files = [*list_parts(directory), *Path(directory).glob("_rejected/*"), Path(directory, "_manifest.json")]
    return {file.name: file.read_bytes() for file in files}


def read_manifest_json(directory):
    """Return the parsed manifest of an output directory."""
    return json.loads(Path(directory, "_manifest.json").read_bytes())


def read_rejected_rows(directory):
    """Return the records in `_rejected`, with `bytes` decoded."""
    files = sorted(Path(directory).glob("_rejected/*"))
    records = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
    return [record | {"bytes": base64.b64decode(record["bytes"])} for record in records]
