import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from corpusflow.jit.arrays import find_bytes


@given(st.lists(st.integers(0, 2), max_size=300))
def test_find_bytes_returns_the_index_of_every_match(values):
    expected = [index for index, value in enumerate(values) if value == 1]
    assert find_bytes(np.array(values, np.uint8), 1).tolist() == expected
