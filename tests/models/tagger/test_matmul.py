import platform

import pytest
from numba.core.codegen import get_host_cpu_features

PROGRAM = """
import numpy as np
from corpusflow.models.tagger.cpu.matmul import MAX_WEIGHT, PANEL_WIDTH, TILE_ROWS, multiply, pack_panels
random = np.random.default_rng(0)
left = random.choice([0, 7, 255], (2 * TILE_ROWS, 20)).astype(np.uint8)
right = random.choice([-MAX_WEIGHT, 3, MAX_WEIGHT], (20, 50)).astype(np.int8)
for inputs, matrix in ((left.view(np.int32), right), (left.astype("f"), right.astype("f"))):
    weights = pack_panels(matrix)
    output = np.zeros((len(left), len(weights) * PANEL_WIDTH), inputs.dtype)
    multiply(output, inputs, weights, len(left))
    assert (output[:, :50] == left.astype(int) @ right).all()
"""


@pytest.mark.parametrize("features", ["", "+avx2,+fma", "+avx2,+avx512bw", "+avx2,+avx512bw,+avx512vnni"])
def test_products_are_exact_with_each_set_of_instructions(start_python, tmp_path, features):
    if not set(filter(None, features.split(","))) <= set(get_host_cpu_features().split(",")):
        pytest.skip("this processor lacks these features")
    processor = "x86-64" if platform.machine() == "x86_64" else "generic"
    settings = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    process = start_python("-c", PROGRAM, env=settings)
    assert process.communicate()[1] == "" and process.returncode == 0
