"""The MODEL_KINDS registry: how each kind of model is loaded, scheduled and evaluated.

To add a kind, write a package with a `load_components(bundle, device)` function and add one entry to
MODEL_KINDS. No other module compares the name of a kind. Functions are named by import path and imported on
first use, so that reading the registry imports neither numba nor torch.
"""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from corpusflow.models.bundle import BundleMetadata

COMPOUND_MODE = "joins"  # The `settings.layout` of a model that joins a base model's words.
_COMPOUND_LOADER = "corpusflow.models.compound.loader:load_components"


@dataclass(frozen=True, kw_only=True)
class ShardSizePolicy:
    """How much input a job puts in one shard. A slower model takes smaller shards."""

    min_bytes: int
    max_bytes: int
    target_shard_count: int

    def compute_shard_bytes(self, input_bytes: int) -> int:
        """Return the size that gives `target_shard_count` shards, clamped to the two limits."""
        return min(max(input_bytes // self.target_shard_count, self.min_bytes), self.max_bytes)


# For a job that is limited by reading and writing: one with a compiled model, or with no model.
LARGE_SHARDS = ShardSizePolicy(min_bytes=1 << 20, max_bytes=16 << 20, target_shard_count=16)


@dataclass(frozen=True, kw_only=True)
class ModelKind:
    """One value of `kind` in bundle.json.

    Attributes:
        loader: "module:function" of `load_components(bundle: Bundle, device: str) -> Components`. It raises
            ValueError for a setting or an array that is invalid.
        supports_gpu: Whether `device` may be a GPU. If not, the loader only ever receives "cpu".
        shard_size: The shard size of a job that does not set `input.piece_bytes`.
        can_replace_lemmatiser: Whether a bundle of this kind may be passed as `lemmatiser`.
        evaluator: "module:function" of `evaluate_bundle(bundle, gold, *, device, constrained)`, which
            returns scores by name, for a kind that has metrics of its own. None selects the standard metrics.
    """

    loader: str
    supports_gpu: bool
    shard_size: ShardSizePolicy
    can_replace_lemmatiser: bool = False
    evaluator: str | None = None


MODEL_KINDS = {
    "compiled": ModelKind(
        loader="corpusflow.models.compiled.loader:load_components",
        supports_gpu=False,
        shard_size=LARGE_SHARDS,
    ),
    "tagger": ModelKind(
        loader="corpusflow.models.tagger.loader:load_components",
        supports_gpu=True,
        shard_size=ShardSizePolicy(min_bytes=256 << 10, max_bytes=4 << 20, target_shard_count=64),
    ),
    "seq2seq": ModelKind(
        loader="corpusflow.models.seq2seq.loader:load_components",
        supports_gpu=True,
        shard_size=ShardSizePolicy(min_bytes=64 << 10, max_bytes=1 << 20, target_shard_count=64),
        can_replace_lemmatiser=True,
        evaluator="corpusflow.models.seq2seq.evaluation:evaluate_bundle",
    ),
}


def get_model_kind(metadata: "BundleMetadata") -> ModelKind:
    """Return the registry entry for a bundle.

    A compound bundle stores the kind of its base model, which decides its speed and its devices. Only the
    loader differs.
    """
    kind = MODEL_KINDS[metadata.kind]
    if metadata.segmentation_mode == COMPOUND_MODE:
        return dataclasses.replace(kind, loader=_COMPOUND_LOADER)
    return kind


def select_shard_size_policy(kinds: Iterable[ModelKind]) -> ShardSizePolicy:
    """Return the policy for a job that runs all of `kinds` (possibly none): that of the slowest."""
    policies = (kind.shard_size for kind in kinds)
    return min(policies, key=lambda policy: policy.max_bytes, default=LARGE_SHARDS)
