"""Line ends in the stream that `segment` reads."""

import io

import pytest

from corpusflow.errors import InputError
from corpusflow.models.streaming import segment_stream
from tests.harness.jobs import load_model, make_job, run_locally, write_file


def segment_text(text):
    sink = io.BytesIO()
    source = io.BytesIO(text.encode())
    segment_stream(load_model(), source=source, sink=sink, source_name="a.txt", fields=["tokens"])
    return sink.getvalue().decode()


@pytest.mark.parametrize("line_count", [2, 50_000], ids=["one read", "several reads"])
def test_cr_line_ends_are_refused_as_in_a_job(tmp_path, line_count):
    text = "猫だ\r" * line_count
    with pytest.raises(InputError, match=r"a\.txt.*CR") as job_error:
        run_locally(make_job(write_file(tmp_path / "a.txt", text), tmp_path / "out"))
    with pytest.raises(InputError, match=r"a\.txt.*CR") as stream_error:
        segment_text(text)
    assert str(stream_error.value) in str(job_error.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("猫\r犬\n", "猫 犬\n"),
        ("猫\r", "猫\n"),
        ("猫\n犬\r鳥\r", "猫\n犬 鳥\n"),
        ("猫\r\n犬\r\n", "猫\n犬\n"),
        ("", ""),
    ],
)
def test_other_carriage_returns_are_white_space(text, expected):
    assert segment_text(text) == expected
