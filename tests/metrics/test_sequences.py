from corpusflow.metrics.sequences import compute_ordered_f1, count_length_mismatches


def test_an_item_counts_once_and_only_in_order():
    assert compute_ordered_f1([list("aab")], [list("aaaab")]) == 75
    assert compute_ordered_f1([list("ab")], [list("ba")]) == 50


def test_mismatches_count_rows_and_items():
    assert count_length_mismatches([list("abc"), list("a")], [list("a"), list("b")]) == {
        "mismatch_rate": 50,
        "mismatch_units": 2,
    }
