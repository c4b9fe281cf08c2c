"""Another version's output is resumed and queried, unless this version would give another result.

tests/compatibility has output that the first release really wrote. Here its state files are imitated, to
cover more settings and inputs.
"""

import json
import lzma
import os
import re
import shutil

import pytest

import corpusflow
from corpusflow.errors import UsageError
from corpusflow.pipeline import settings, worker
from tests.harness.jobs import (
    ROOT,
    encode_jsonl,
    encode_text_lines,
    get_part_mtimes,
    list_parts,
    load_model,
    make_job,
    make_sentences,
    read_manifest_json,
    replace_job,
    run_locally,
    run_to_table,
    write_file,
)

SEQ2SEQ_LEMMATISER = ROOT / "tests/compatibility/fixtures/0.1.0/bundles/seq2seq/output/word2word-char2"
TEXTS = make_sentences(60)
SETTINGS_ADDED_LATER = ("revision", "dictionary_encoding", "output.keep_columns")


def convert_to_first_release(output_directory):
    """Remove the keys that the first release did not store."""
    for file in output_directory.glob("_state/receipts/*"):
        record = json.loads(file.read_bytes())
        del record["parts"]
        file.write_text(json.dumps(record))
    for file in [output_directory / "_state/plan", *output_directory.glob("_manifest.json")]:
        content = json.loads(file.read_bytes())
        for key in SETTINGS_ADDED_LATER:
            del content["settings"][key]
        content["settings"]["corpusflow"] = "0.0.1"
        content.get("job", {}).pop("lemmatiser", None)
        file.write_text(json.dumps(content))


def replace_content_undetectably(file, content):
    """Keep the size and the mtime, so that the new content looks like the result of another reader."""
    status = file.stat()
    assert len(content) == status.st_size
    file.write_bytes(content)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.fixture
def job(tmp_path):
    write_file(tmp_path / "in/a.txt.xz", lzma.compress(encode_text_lines(TEXTS[:30])))
    write_file(tmp_path / "in/b.jsonl", encode_jsonl({"text": text} for text in TEXTS[30:]))
    return make_job(tmp_path / "in", tmp_path / "out", piece_bytes=1000)


def test_interrupted_job_of_the_first_release_is_resumed(job, tmp_path):
    run_locally(job, stop_after=4)
    convert_to_first_release(tmp_path / "out")
    kept_mtimes = get_part_mtimes(tmp_path / "out")

    assert run_to_table(job)["text"].to_pylist() == TEXTS

    assert kept_mtimes.items() < get_part_mtimes(tmp_path / "out").items()
    manifest = read_manifest_json(tmp_path / "out")
    assert ["checksum" in part for part in manifest["parts"]][:5] == [False] * 4 + [True]
    assert manifest["settings"]["revision"] == settings.RESULT_REVISION


def test_new_version_alone_does_not_refuse_a_resume(job, monkeypatch):
    run_locally(job, stop_after=2)
    monkeypatch.setattr(settings, "__version__", "99.0")
    assert run_locally(job).kept_parts == 2


def test_worker_with_another_version_than_its_driver_is_refused(job, monkeypatch):
    monkeypatch.setattr(worker, "__version__", "99.0")
    with pytest.raises(UsageError, match=r"A worker has corpusflow 99\.0"):
        run_locally(job)


def test_new_setting_is_refused_unless_it_has_its_default(job, tmp_path):
    run_locally(job, stop_after=1)
    convert_to_first_release(tmp_path / "out")
    with pytest.raises(UsageError, match=r"`output\.keep_columns` has changed from null to \[\]"):
        run_locally(replace_job(job, {"keep_columns": []}))


def test_padded_xz_file_that_the_first_release_read_in_part_is_refused(tmp_path):
    first_stream, second_stream = (lzma.compress(encode_text_lines(rows)) for rows in (TEXTS[:6], TEXTS[6:]))
    # The first release stopped at the padding.
    file = write_file(tmp_path / "a.txt.xz", first_stream + bytes(4 + len(second_stream)))
    job = make_job(file, tmp_path / "out")
    run_locally(job)
    convert_to_first_release(tmp_path / "out")
    replace_content_undetectably(file, first_stream + bytes(4) + second_stream)

    with pytest.raises(UsageError, match=r"reads \S*a\.txt\.xz differently.*--overwrite"):
        run_locally(job)
    assert run_locally(job, overwrite=True).rows == len(TEXTS)


@pytest.mark.parametrize(
    ("old_value", "new_value"), [("1.5", "150"), ("1,]", "150")], ids=["other type", "no longer rejected"]
)
def test_committed_shard_that_now_parses_differently_is_refused(tmp_path, old_value, new_value):
    template = '{"text": "雪", "n": %s}\n' + '{"text": "雨", "n": 1}\n' * 20
    file = write_file(tmp_path / "a.jsonl", template % old_value)
    job = make_job(file, tmp_path / "out", piece_bytes=100)
    run_locally(job, stop_after=2)
    convert_to_first_release(tmp_path / "out")
    replace_content_undetectably(file, (template % new_value).encode())
    with pytest.raises(UsageError, match=r"reads \S*a\.jsonl differently"):
        run_locally(job)


def test_search_job_of_the_first_release_is_resumed_with_a_warning_if_it_generated_ids(tmp_path):
    file = write_file(tmp_path / "a.jsonl", encode_jsonl([{"id": "first", "text": "雪"}]))
    job = make_job(file, tmp_path / "out", output_format="elasticsearch")
    run_locally(job)
    convert_to_first_release(tmp_path / "out")
    assert run_locally(job).warnings == ()

    job = make_job(write_file(tmp_path / "a.txt", "雪"), tmp_path / "out", output_format="elasticsearch")
    run_locally(job, overwrite=True)
    convert_to_first_release(tmp_path / "out")
    (part,) = list_parts(tmp_path / "out")
    part.write_bytes(re.sub(rb'"[0-9a-f]{16}-part-', b'"part-', part.read_bytes()).ljust(part.stat().st_size))
    summary = run_locally(job)
    assert summary.kept_parts == 1
    assert "keep their generated document ids" in summary.warnings[0]


def test_only_a_dictionary_that_the_first_release_misread_is_refused(tmp_path):
    file = write_file(tmp_path / "a.txt", "関西国際空港")

    def run_first_release(dictionary_line):
        dictionary = write_file(tmp_path / "words.txt", dictionary_line)
        job = replace_job(
            make_job(file, tmp_path / "out", output_format="pyserini"), dictionary=str(dictionary)
        )
        run_locally(job, overwrite=True)
        convert_to_first_release(tmp_path / "out")
        return job

    job = run_first_release("関西国際空港\n")
    assert corpusflow.query_analyser(tmp_path / "out")("関西国際空港") == ["関西国際空港"]
    assert run_locally(job).kept_parts == 1

    job = run_first_release("関西国際空港,関西 国際 空港,カンサイ コクサイ クウコウ,カスタム名詞\n")
    with pytest.raises(UsageError, match=r"reads the `dictionary` differently.*--overwrite"):
        run_locally(job)
    with pytest.raises(UsageError, match="misread its `dictionary`"):
        corpusflow.query_analyser(tmp_path / "out")


def test_index_of_another_version_is_queried_until_its_model_changes(tmp_path):
    bundled_models = ROOT / "corpusflow/models/bundled"
    model = shutil.copytree(bundled_models / "ja-fast", tmp_path / "model")
    file = write_file(tmp_path / "a.txt", "雪が降った")
    run_locally(make_job(file, tmp_path / "out", model=str(model), output_format="pyserini"))
    convert_to_first_release(tmp_path / "out")
    assert corpusflow.query_analyser(tmp_path / "out")("雨が降った") == ["雨", "が", "降る", "た"]

    shutil.copytree(bundled_models / "ja", model, dirs_exist_ok=True)
    with pytest.raises(UsageError, match=r"`model` is not the one.*Restore the original"):
        corpusflow.query_analyser(tmp_path / "out")


def test_query_analyser_uses_the_lemmatiser_of_the_index(tmp_path):
    output_directory, text = tmp_path / "out", "寒かった学生は本を開いた"
    job = make_job(write_file(tmp_path / "a.txt", text), output_directory, output_format="pyserini")
    run_locally(replace_job(job, lemmatiser=str(SEQ2SEQ_LEMMATISER)))
    indexed_terms = json.loads(list_parts(output_directory)[0].read_bytes())["contents"].split()
    assert indexed_terms != load_model().lemmas(text)
    assert corpusflow.query_analyser(output_directory)(text) == indexed_terms

    convert_to_first_release(output_directory)
    with pytest.raises(UsageError, match='Add "lemmatiser": "LOCATION" to the object "job"'):
        corpusflow.query_analyser(output_directory)
    manifest = read_manifest_json(output_directory)
    manifest["job"]["lemmatiser"] = str(SEQ2SEQ_LEMMATISER)
    write_file(output_directory / "_manifest.json", json.dumps(manifest))
    assert corpusflow.query_analyser(output_directory)(text) == indexed_terms
