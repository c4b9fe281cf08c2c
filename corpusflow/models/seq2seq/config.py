"""The tasks that the encoder-decoder can learn, and the configuration of one variant.

Job validation imports this module, so it must not import numpy or torch.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

TaskName = Literal["copying", "word2word", "sent2sent", "segmentiser", "lenpred", "joint"]
SymbolType = Literal["char", "bpe", "worpheme", "digits", "whole"]


@dataclass(frozen=True, kw_only=True)
class TaskDefinition:
    """The input and output of one task.

    Attributes:
        input: "word" is one word in its context, "words" a tokenised sentence, and "text" a raw sentence.
        output: What the decoder's actions produce. "length" is the length of the segmented sentence.
        symbol_types: The valid values of `symbols`.
        has_network: False for the baseline that copies each word.
        default_settings: Where the published settings of the task differ from those of word2word.
    """

    input: Literal["word", "words", "text"]
    output: Literal["lemmas", "tokens", "length"]
    symbol_types: tuple[SymbolType, ...] = ("char", "bpe")
    has_network: bool = True
    default_settings: Mapping[str, Any] = field(default_factory=dict)


_SENTENCE_SETTINGS = {"layer_norm": True, "bidirectional_depth": 2}
_WIDE_SETTINGS = _SENTENCE_SETTINGS | {"word_size": 512, "state_size": 256}
_DEEP_SETTINGS = _WIDE_SETTINGS | {"encoder_depth": 3, "bidirectional_depth": 3, "decoder_depth": 3}

# In the order in which a report lists them.
TASKS: dict[TaskName, TaskDefinition] = {
    "copying": TaskDefinition(input="word", output="lemmas", symbol_types=("char",), has_network=False),
    "word2word": TaskDefinition(input="word", output="lemmas", symbol_types=("char", "bpe", "worpheme")),
    "sent2sent": TaskDefinition(input="words", output="lemmas", default_settings=_SENTENCE_SETTINGS),
    "segmentiser": TaskDefinition(input="text", output="tokens", default_settings=_WIDE_SETTINGS),
    "lenpred": TaskDefinition(
        input="text", output="length", symbol_types=("digits", "whole"), default_settings=_WIDE_SETTINGS
    ),
    "joint": TaskDefinition(input="text", output="lemmas", default_settings=_DEEP_SETTINGS),
}


class Seq2SeqConfig(NamedTuple):
    """One variant. The fields are job keys, which `spec.seq2seq` documents, validates and gives defaults.

    Their names and order are stored in bundles (as `settings.design`), so they cannot change.
    """

    task: TaskName
    symbols: SymbolType
    context: int
    maxratio: float
    preprocess: bool
    beam: int
    word_size: int
    state_size: int
    encoder_depth: int
    bidirectional_depth: int
    decoder_depth: int
    layer_norm: bool
    weight_norm: bool
    bigrams: bool

    @property
    def task_definition(self) -> TaskDefinition:
        """The entry of TASKS for `task`."""
        return TASKS[self.task]

    @property
    def is_word_level(self) -> bool:
        """Whether an example is one word, and not a sentence."""
        return self.task_definition.input == "word"

    @property
    def takes_raw_text(self) -> bool:
        """Whether the input has no word boundaries."""
        return self.task_definition.input == "text"

    @property
    def predicts_lemmas(self) -> bool:
        """Whether the model has the field `lemmas`."""
        return self.task_definition.output == "lemmas"

    @property
    def predicts_length(self) -> bool:
        """Whether the output is a number, so that the model can only be evaluated."""
        return self.task_definition.output == "length"

    @property
    def name(self) -> str:
        """The variant's published name, which is also the name of its directory."""
        if self.task == "copying":
            return "base-copying"
        if self.task == "word2word":
            name = f"word2word-{self.symbols}{self.context}" if self.context else "base0"
        else:
            name = f"{self.task}-{self.symbols}"
        return f"{name}-maxratio{self.maxratio:g}" if self.maxratio else name
