"""A seq2seq bundle in memory."""

from dataclasses import dataclass

import torch

from corpusflow.models.bundle import Bundle
from corpusflow.models.seq2seq.config import Seq2SeqConfig
from corpusflow.models.seq2seq.examples import ExampleEncoder
from corpusflow.models.seq2seq.known_words import KnownWords
from corpusflow.models.seq2seq.transducer import Transducer
from corpusflow.models.torch_utils import get_gpu_device


@dataclass(frozen=True, kw_only=True)
class Seq2SeqModel:
    """One trained variant.

    Attributes:
        encoder: Builds its examples.
        transducer: Decodes them. It is None for the baseline that copies each word.
        known_words: The words of its training data.
    """

    encoder: ExampleEncoder
    transducer: Transducer | None
    known_words: KnownWords

    @property
    def config(self) -> Seq2SeqConfig:
        """The variant's configuration."""
        return self.encoder.config


def load_seq2seq_model(bundle: Bundle, device: str) -> Seq2SeqModel:
    """Build the model on `device`, and raise ValueError for an invalid setting or array."""
    settings = bundle.metadata.settings
    config = Seq2SeqConfig(**settings["design"])
    known_words = KnownWords(**bundle.sections["words"], lemmas=settings["lemmas"])
    if not config.task_definition.has_network:
        return Seq2SeqModel(encoder=ExampleEncoder(config), transducer=None, known_words=known_words)
    torch_device = torch.device("cpu") if device == "cpu" else get_gpu_device(device)
    try:
        transducer = Transducer(settings, bundle.sections["network"], torch_device)
    except RuntimeError as error:
        # torch reports a weight of the wrong name or shape on the second line.
        raise ValueError(" ".join(line.strip() for line in str(error).splitlines()[:2])) from None
    return Seq2SeqModel(
        encoder=ExampleEncoder(config, settings["codes"]), transducer=transducer, known_words=known_words
    )
