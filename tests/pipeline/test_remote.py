"""Jobs whose input or output is on a real S3 server or a real HTTP server."""

import gzip
import io
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusflow.errors import CorpusflowError, InputError, UsageError
from corpusflow.storage import retry
from tests.harness.jobs import (
    encode_text_lines,
    make_job,
    make_sentences,
    run_job,
    run_locally,
    run_to_table,
    tokenise_texts,
)
from tests.harness.s3 import SECRET
from tests.harness.servers import FileServer, run_server

TEXTS = make_sentences(300)


def encode_parquet(texts):
    sink = io.BytesIO()
    pq.write_table(pa.table({"text": texts}), sink, row_group_size=20)
    return sink.getvalue()


@pytest.fixture
def bucket(empty_bucket):
    empty_bucket.put_object("in/a.txt", encode_text_lines(TEXTS[:100]))
    empty_bucket.put_object("in/b 雪.txt.gz", gzip.compress(encode_text_lines(TEXTS[100:200])))
    empty_bucket.put_object("in/more/c.parquet", encode_parquet(TEXTS[200:]))
    return empty_bucket


def after_first_commit(action):
    """Return a progress callback that calls `action` once, when the first rows are committed."""
    pending_actions = [action]

    def handle_progress(progress):
        if progress.rows and pending_actions:
            pending_actions.pop()()

    return handle_progress


def test_job_survives_an_outage_and_stores_no_secret(bucket, executor):
    def start_outage():
        bucket.relay.pending_drops = 5

    run_job(bucket.make_job(), executor, on_progress=after_first_commit(start_outage))
    assert bucket.relay.pending_drops <= 0
    assert bucket.read_output_table().select(["text", "tokens"]).to_pydict() == {
        "text": TEXTS,
        "tokens": tokenise_texts(TEXTS),
    }
    output_objects = bucket.read_objects("out/")
    assert "out/_manifest.json" in output_objects
    assert not [key for key, content in output_objects.items() if b"hunter2" in content]


def test_outage_beyond_the_timeout_fails_the_job_and_a_resubmit_completes_it(bucket, monkeypatch):
    def start_outage():
        bucket.relay.pending_drops = math.inf

    monkeypatch.setattr(retry, "RETRY_TIMEOUT_SECONDS", 0)
    with pytest.raises(CorpusflowError, match=rf"s3://{bucket.name}/\S+ cannot be (read|written)") as error:
        run_job(bucket.make_job(), "local", on_progress=after_first_commit(start_outage))
    assert "hunter2" not in str(error.value)

    bucket.relay.pending_drops = 0
    summary = run_locally(bucket.make_job())
    assert 0 < summary.kept_parts < summary.parts
    assert bucket.read_output_table()["text"].to_pylist() == TEXTS


def test_job_stops_when_a_later_job_takes_over_its_output_directory(bucket):
    def take_over():
        with pytest.raises(UsageError, match="--overwrite"):
            run_locally(bucket.make_job("in/*.gz"))
        run_locally(bucket.make_job("in/*.gz"), overwrite=True)

    with pytest.raises(CorpusflowError, match="Another job has taken over"):
        run_job(bucket.make_job(), "local", stop_after=math.inf, on_progress=after_first_commit(take_over))
    assert bucket.read_output_table()["text"].to_pylist() == TEXTS[100:200]


def test_endpoint_and_keys_may_come_from_the_environment(bucket, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{bucket.relay.server_address[1]}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    table = run_to_table(make_job(f"s3://{bucket.name}/**/*.parquet", tmp_path))
    assert table["text"].to_pylist() == TEXTS[200:]


def test_question_mark_in_an_s3_glob_matches_one_character(bucket, tmp_path):
    bucket.put_object("in/ab.txt", b"not matched\n")
    assert run_to_table(make_job(bucket.get_uri("in/?.txt"), tmp_path))["text"].to_pylist() == TEXTS[:100]


def test_export_reads_from_and_writes_to_a_bucket(bucket, cli):
    run_locally(bucket.make_job())
    result = cli("export", bucket.get_uri("out"), bucket.get_uri("train.ja"), "--format", "text")
    assert result.returncode == 0, result.stderr
    assert "hunter2" not in result.stdout + result.stderr
    expected = encode_text_lines(map(" ".join, tokenise_texts(TEXTS)))
    assert bucket.read_objects("train") == {"train.ja": expected}


def test_missing_object_is_a_usage_error(bucket):
    with pytest.raises(UsageError, match=f"No input file matches s3://{bucket.name}/nowhere.txt.$"):
        run_locally(bucket.make_job("nowhere.txt"))


def test_job_survives_a_503_and_interrupted_downloads_and_stores_no_secret(tmp_path, executor):
    files = {
        "a.txt": encode_text_lines(TEXTS[:100]),
        "b.txt.gz": gzip.compress(encode_text_lines(TEXTS[100:200])),
        "c.parquet": encode_parquet(TEXTS[200:]),
    }
    max_body_bytes = min(map(len, files.values())) * 2 // 3
    with run_server(FileServer(files, max_body_bytes=max_body_bytes, failure_statuses=[503])) as server:
        urls = [server.get_url(f"{name}?signature=hunter2", userinfo="me:hunter2") for name in files]
        run_job(make_job(urls, tmp_path, piece_bytes=5000), executor)
    assert pq.read_table(tmp_path)["text"].to_pylist() == TEXTS
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_file_that_changes_during_a_download_fails_the_job(tmp_path, executor):
    def replace_at_next_interruption(progress):
        server.replacements = {"a.txt": encode_text_lines(reversed(TEXTS))}

    server = FileServer({"a.txt": encode_text_lines(TEXTS)}, max_body_bytes=5000)
    with run_server(server), pytest.raises(InputError, match=r"a\.txt changed while it was being read"):
        run_job(
            make_job(server.get_url("a.txt"), tmp_path), executor, on_progress=replace_at_next_interruption
        )
    assert not (tmp_path / "_manifest.json").exists()


def test_missing_url_is_named_without_its_secret(tmp_path):
    with run_server(FileServer({})) as server, pytest.raises(InputError, match=r"/a\.txt does not exist"):
        run_locally(make_job(server.get_url("a.txt?signature=hunter2"), tmp_path))
