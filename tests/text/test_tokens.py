import pyarrow as pa
import pytest

from corpusflow.errors import InputError
from corpusflow.text.graphemes import ROW_PADDING
from corpusflow.text.tokens import align_tokens, tokens_to_boundaries


@pytest.mark.parametrize("tokens", [["本", "が"], ["本"], ["本", "を", "を"], ["本", "", "を"]])
def test_tokens_that_do_not_join_to_their_text_are_refused(tokens):
    with pytest.raises(InputError, match="row 2"):
        align_tokens(pa.table({"text": ["猫", "本を"], "tokens": [["猫"], tokens]}))


def test_a_gold_boundary_inside_a_cluster_moves_to_the_end_of_the_cluster():
    aligned = align_tokens(pa.table({"text": ["ab\u200ccd"], "tokens": [["ab", "\u200ccd"]]}))
    boundaries = tokens_to_boundaries(aligned.graphemes, aligned.tokens)
    assert boundaries[ROW_PADDING:-ROW_PADDING].tolist() == [1, 0, 1, 0]
