"""Inputs for the Triton kernels, which run on a GPU if there is one and otherwise in Triton's interpreter."""

import random

import pyarrow as pa
import torch

from corpusflow.text.batch import make_text_batch
from corpusflow.text.graphemes import decode_batch
from corpusflow.text.mask import build_boundary_mask
from tests.harness.jobs import SENTENCES

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def make_random_texts(seed, count=6, max_length=45):
    generator, text = random.Random(seed), "".join(SENTENCES)
    starts = [generator.randrange(len(text) - max_length) for _ in range(count)]
    excerpts = [text[start : start + generator.randrange(max_length)] for start in starts]
    texts = ["", "雨", text[:max_length], *excerpts]
    return generator.sample(texts, len(texts))


def decode_texts(texts):
    """Return the graphemes and the boundary mask."""
    graphemes = decode_batch(make_text_batch(pa.array(texts)))
    return graphemes, build_boundary_mask(graphemes, True)
