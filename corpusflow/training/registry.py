"""The trainer of each job kind."""

import pkgutil

from corpusflow.training.interfaces import Trainer

# A job's `kind` maps to "module:function". A trainer is imported on first use, because some import torch.
TRAINERS = {
    "train": "corpusflow.training.tagger:plan_training",
    "distil": "corpusflow.training.compiled:plan_training",
    "join": "corpusflow.training.compound:plan_training",
    "variant": "corpusflow.training.seq2seq.trainer:plan_training",
}


def load_trainer(kind: str) -> Trainer:
    """Import and return the trainer of the job kind `kind`."""
    return pkgutil.resolve_name(TRAINERS[kind])
