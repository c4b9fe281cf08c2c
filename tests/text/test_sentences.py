import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusflow.text.sentences import split_sentences
from tests.harness.texts import EDGE_CASE_STRINGS


@pytest.mark.parametrize(
    "marked",
    [
        "雨だ。|帰ろう！？|うん",
        "彼は「雨だ。（本当。）帰ろう。」と言った。|次だ。",
        "「雨だ。」|「帰ろう。」|彼は立った。",
        "「閉じない。|次の文。|彼は「はい。」と答えた。",
        "開かない。」|次の文。",
        "一行目\n|二行目「改\r\n|行」",
        "値は３．１４である．|次に進む．",
        "https://a.jp/?q=1&r=.x#!yを見た。|a.b@c.jpへ。",
        "Ask Dr. Sato, e.g. today. |It costs 3.50. |Really? |Yes.",
        "1. はじめに",
        "Yahoo!の株と、本当？という声。|でも遅い！|とても遅い。",
        "すごい‼\ufe0f|次だ｡|終わり",
        'He said "Stop. Now." and left. |Fine.',
    ],
)
def test_sentences_end_at_the_marked_offsets(marked):
    assert split_sentences([marked.replace("|", "")])["text"].to_pylist() == [
        sentence.strip() for sentence in marked.split("|")
    ]


def test_an_unclosed_quote_is_not_closed_by_a_stray_bracket_far_away():
    assert len(split_sentences(["「" + "雨が降る。" * 400 + "」"])) == 400


def test_no_document_is_lost():
    table = split_sentences([None, " ", "あ。い", ""])
    assert [tuple(row.values()) for row in table.to_pylist()] == [
        (0, None, None, None),
        (1, "", 0, 0),
        (2, "あ。", 0, 2),
        (2, "い", 2, 3),
        (3, "", 0, 0),
    ]


@settings(max_examples=500)
@given(
    st.lists(
        st.lists(st.sampled_from([*EDGE_CASE_STRINGS, *'。。！?.「「」」()"']), max_size=40).map("".join),
        max_size=4,
    )
)
def test_sentences_cover_their_document_whatever_its_neighbours(documents):
    table = split_sentences(documents).to_pylist()
    for row_index, document in enumerate(documents):
        sentences = [row | {"row": 0} for row in table if row["row"] == row_index]
        assert sentences == split_sentences([document]).to_pylist()
        assert all(
            document[row["start"] : row["end"]] == row["text"] == row["text"].strip() for row in sentences
        )
        assert "".join("".join(row["text"] for row in sentences).split()) == "".join(document.split())
