import pyarrow as pa
import pytest

from corpusflow.text.batch import make_text_batch
from corpusflow.text.graphemes import ROW_PADDING, decode_batch
from corpusflow.text.mask import JOIN, build_boundary_mask


def find_joined_runs(text, protect=True):
    mask = build_boundary_mask(decode_batch(make_text_batch(pa.array([text]))), protect)[ROW_PADDING:]
    spaced = "".join(
        character if mask[index] == JOIN else f" {character}" for index, character in enumerate(text)
    )
    return [run for run in spaced.split() if len(run) > 1]


@pytest.mark.parametrize(
    ("text", "expected_runs"),
    [
        ("円周率は3.14。", ["3.14"]),
        ("１２，８００円", ["１２，８００"]),
        ("1,2,3と10,20", ["10", "20"]),
        ("版は1.2.3です", ["1.2.3"]),
        ("(https://a.jp/x_(y))を見る", ["https://a.jp/x_(y)"]),
        ("https://a.jp/x.続き", ["https://a.jp/x"]),
        ("https://a.jp！次", ["https://a.jp"]),
        ("www.a.jpへ", ["www.a.jp"]),
        ("宛先はfirst.last+tag@mail.example.org.", ["first.last+tag@mail.example.org"]),
        ("宛先はa_@b.jp", ["a_@b.jp"]),
        ("see me@home", ["see", "me", "home"]),
        ("末尾http://", ["http"]),
    ],
)
def test_protected_spans_are_joined_only_with_protect(text, expected_runs):
    assert find_joined_runs(text) == expected_runs
    assert find_joined_runs(text, protect=False) == []
