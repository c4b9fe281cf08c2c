"""The text on which a model compares its GPU kernels with the CPU's as it loads."""

import numpy as np
import torch

from corpusflow.errors import CorpusflowError
from corpusflow.text.batch import make_text_batch, to_string_chunks
from corpusflow.text.graphemes import Graphemes, decode_batch
from corpusflow.text.mask import build_boundary_mask

_TEST_TEXTS = [
    "朝、駅まで歩いた。",
    "",
    "雨",
    "そう 言っ て い た の で ググっ た",
    "Hôm nay trời đẹp, 天氣很好。",
    "nejkrásnějšími 1,234 ｶﾞｯｺｳ",
]


class KernelMismatchError(CorpusflowError):
    """The kernels on the device that is the error's argument failed the self-test."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)

    def __str__(self) -> str:
        return (
            f"The kernels on {self.args[0]} do not give the CPU's results. Check the driver and the "
            "versions of torch and triton, or run on the CPU (in a job, `resources.gpus: 0`)."
        )


def decode_test_text() -> tuple[Graphemes, np.ndarray]:
    """Return the test text and its boundary mask."""
    graphemes = decode_batch(make_text_batch(to_string_chunks(_TEST_TEXTS)[0]))
    return graphemes, build_boundary_mask(graphemes, True)
