import pytest

from corpusflow.metrics.morphemes import compute_affix_f1, compute_morpheme_f1


def parse_rows(*lines):
    return [[word.split("-") for word in line.split()] for line in lines]


def test_morphemes_count_only_in_their_order_and_their_own_row():
    assert compute_morpheme_f1(parse_rows("a-b-ab"), parse_rows("ab-a-b")) == pytest.approx(200 * 2 / 6)
    assert compute_morpheme_f1(parse_rows("a-b", "ab"), parse_rows("ab", "a-b")) == 0


def test_affixes_are_all_but_the_longest_morpheme():
    # Gold has un, ed and s; of un and d, one is right.
    assert compute_affix_f1(parse_rows("un-lock-ed door-s"), parse_rows("un-locke-d doors")) == pytest.approx(
        200 * 1 / 5
    )
    assert compute_affix_f1(parse_rows("ab-cd"), parse_rows("a-b-cd")) == 0


def test_a_zero_width_non_joiner_counts_on_neither_side_of_a_boundary():
    gold, predicted = [[["کتاب", "\u200cها"]]], [[["کتاب\u200c", "ها"]]]
    assert compute_morpheme_f1(gold, predicted) == compute_affix_f1(gold, predicted) == 100
