import pytest

from corpusflow.metrics.words import compute_labelled_f1, compute_word_f1


def test_a_word_counts_only_with_both_its_ends():
    assert compute_word_f1([["本", "を", "読む"]], [["本を", "読む"]]) == pytest.approx(2 * 1 / (3 + 2) * 100)


def test_the_same_word_at_another_offset_does_not_count():
    assert compute_word_f1([["あ", "ああ"]], [["ああ", "あ"]]) == 0


def test_a_lemma_needs_the_correct_span_and_an_unannotated_one_is_correct():
    gold, lemmas = [["見", "た", "ね"]], [["見る", "た", None]]
    assert compute_labelled_f1(gold, lemmas, gold, [["見", "た", "x"]]) == pytest.approx(200 / 3)
    assert compute_labelled_f1(gold, lemmas, [["見たね"]], [["見る"]]) == 0
