import numpy as np
import pyarrow as pa
import pytest

from corpusflow.models.edit_rules import build_edit_rules, write_tokens
from corpusflow.models.labeller.classifier import Labels
from corpusflow.text.char_table import load_char_table
from corpusflow.text.tokens import align_tokens


@pytest.mark.parametrize(
    ("token", "drop_count", "ending", "lemma"),
    [
        ("書い", 1, "く", "書く"),
        ("し", 1, "する", "する"),
        ("a", 0, "x" * 100, "a" + "x" * 100),
        ("長" * 40 + "い", 1, "", "長" * 40),
        ("ｸﾞｸﾞっ", 1, "る", "ググる"),
        ("ﾃﾞｰﾀ", 1, "", "デー"),
        ("ｱﾞ", 0, "", "ア\u3099"),
        ("ＵＳＢ", 0, "", "ＵＳＢ"),
        ("あ", 5, "", "あ"),
    ],
)
def test_a_rule_edits_only_its_own_token(token, drop_count, ending, lemma):
    batch, graphemes, tokens = align_tokens(
        pa.table({"text": [f"前{token}後", token], "tokens": [["前", token, "後"], [token]]})
    )
    labels = Labels(np.array([1, 3], np.uint32), np.zeros(2, np.uint32))
    lines, _ = write_tokens(
        batch.data,
        graphemes,
        tokens,
        labels,
        build_edit_rules([drop_count], [ending]),
        load_char_table(),
        True,
    )
    assert lines.tobytes().decode() == f"前 {lemma} 後\n{lemma}\n"
