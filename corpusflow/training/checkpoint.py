"""The checkpoint format: one safetensors file with the state at the end of an epoch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from corpusflow.errors import CorpusflowError
from corpusflow.models.bundle import flatten_sections, nest_sections
from corpusflow.training.interfaces import Weights

STATE_FILE = "state.safetensors"
CHECKPOINT_VERSION = 1


class CheckpointError(CorpusflowError):
    """A checkpoint is corrupt or has an unsupported format. The message continues "The checkpoint ..."."""


@dataclass(frozen=True, kw_only=True)
class TrainingState:
    """Everything that is needed to continue a run with the next epoch."""

    weights: Weights
    best_weights: Weights
    optimiser_state: dict[str, np.ndarray]
    """By "PARAMETER_INDEX.NAME"."""
    history: np.ndarray
    """float64 (epoch_count, 2): the loss per example and the dev score of each epoch."""


def write_state(directory: str, state: TrainingState) -> None:
    """Write `state` into the local directory `directory`."""
    sections = {
        "weights": state.weights,
        "best": state.best_weights,
        "optimiser": state.optimiser_state,
        "progress": {"curve": state.history},
    }
    save_file(
        flatten_sections(sections),
        Path(directory, STATE_FILE),
        metadata={"format_version": str(CHECKPOINT_VERSION)},
    )


def read_state(directory: str) -> TrainingState:
    """Read the state in the local directory `directory`.

    Raises:
        CheckpointError: The file is corrupt, or its `format_version` is above `CHECKPOINT_VERSION`.
    """
    try:
        with safe_open(Path(directory, STATE_FILE), framework="numpy") as file:
            version = int((file.metadata() or {})["format_version"])
            if version > CHECKPOINT_VERSION:
                raise CheckpointError(
                    f"has format version {version}, but this corpusflow reads up to {CHECKPOINT_VERSION}. "
                    "Upgrade corpusflow to resume from it"
                )
            names = file.keys()
            sections = nest_sections({name: file.get_tensor(name) for name in names})
        return TrainingState(
            weights=sections["weights"],
            best_weights=sections["best"],
            optimiser_state=sections["optimiser"],
            history=sections["progress"]["curve"],
        )
    except (SafetensorError, FileNotFoundError, KeyError, ValueError) as error:
        raise CheckpointError(f"is corrupt ({error!r}). Restore it from a copy") from None
