"""Test text: Unicode edge cases, a small treebank from a toy grammar, and the invariants of a result row."""

import itertools
import random
import re

import numpy as np
from hypothesis import strategies as st

EDGE_CASE_STRINGS = [
    *"本を読んだ。行った東京カタカナーあは、aZ1９.,@:/w",
    # Half-width kana, combining marks, joiners and Hangul jamo, which all affect grapheme clusters.
    *"ｶﾊﾞﾟｰ\u3099\u309a\u0301\ufe0f\U000e0100\u200d\u0600\u0903\u0915\u094d\u1100\u1161\u11a8가",
    *"👩🔧🇯🇵𩸽㈱\0\x1b\ufeff\uffff",
    *" \t\r\n\x0b\x1c\x85\xa0\u2028\u3000",
    *["https://", "a@b.jp", "食べました", "ﾃﾞｰﾀ", "ググっ", "      "],
]
# A Hypothesis strategy for one text.
edge_case_texts = st.lists(
    st.sampled_from(EDGE_CASE_STRINGS) | st.characters(codec="utf-8"), max_size=30
).map("".join)

_SUBJECTS = ["猫", "先生", "子ども", "隣人", "料理人", "ロボット", "学生", "医者"]
_OBJECTS = ["本", "手紙", "新聞", "地図", "パン", "荷物", "りんご", "写真"]
_VERB_LEMMAS = {
    "書い": "書く",
    "置い": "置く",
    "買っ": "買う",
    "見": "見る",
    "探し": "探す",
    "届け": "届ける",
}


def make_toy_sentences(count, skip=0):
    """Return `count` distinct sentences, after the first `skip`. Each is a list of (form, lemma, POS tag)."""
    combinations = list(itertools.product(_SUBJECTS, "がはも", _OBJECTS, _VERB_LEMMAS))
    random.Random(0).shuffle(combinations)
    return [
        [
            (subject, subject, "NOUN"),
            (particle, particle, "ADP"),
            (direct_object, direct_object, "NOUN"),
            ("を", "を", "ADP"),
            (verb, _VERB_LEMMAS[verb], "VERB"),
            ("た", "た", "AUX"),
            ("。", "。", "PUNCT"),
        ]
        for subject, particle, direct_object, verb in combinations[skip : skip + count]
    ]


def format_conllu(sentences):
    """Format lists of (form, lemma, POS tag) as CoNLL-U, with no space between words."""
    lines = []
    for words in sentences:
        for word_id, (form, lemma, pos) in enumerate(words, 1):
            lines.append(f"{word_id}\t{form}\t{lemma}\t{pos}\t_\t_\t_\t_\t_\tSpaceAfter=No\n")
        lines.append("\n")
    return "".join(lines)


def assert_row_invariants(text, row):
    """Assert that a Japanese model's row has unaltered tokens, and lemmas that are non-empty normal kana."""
    assert [text[start:end] for start, end in zip(row["starts"], row["ends"], strict=True)] == row["tokens"]
    assert "".join(row["tokens"]) == "".join(text.split())
    assert all(value.split() == [value] for value in row["tokens"] + row["lemmas"])
    assert len(row["lemmas"]) == len(row["pos"]) == len(row["tokens"])
    assert not re.search("[\uff66-\uff9f]|[かはカハ]\u3099", " ".join(row["lemmas"]))


def make_unknown_words(count):
    """Return `count` words of five Yi syllables, a script that no model was trained on."""
    code_points = np.random.default_rng(0).integers(0xA000, 0xA48D, (count, 5), np.uint32)
    return code_points.view("U5").ravel().tolist()
