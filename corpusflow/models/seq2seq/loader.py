"""Load a seq2seq bundle as the Components of an Annotator."""

from corpusflow.errors import UsageError
from corpusflow.models.bundle import Bundle
from corpusflow.models.interfaces import Components, Segmenter
from corpusflow.models.seq2seq.lemmatiser import Seq2SeqLemmatiser
from corpusflow.models.seq2seq.model import load_seq2seq_model
from corpusflow.models.seq2seq.segmenter import Seq2SeqSegmenter
from corpusflow.models.tokenisers import WhitespaceSegmenter, WordTokeniser
from corpusflow.storage.uris import redact_location


def load_components(bundle: Bundle, device: str) -> Components:
    """Return the components on `device`. A variant that takes words splits its input at white space."""
    model = load_seq2seq_model(bundle, device)
    if model.config.predicts_length:
        raise UsageError(f"{redact_location(bundle.location)} predicts lengths, so it can only be evaluated.")
    segmenter: Segmenter = WhitespaceSegmenter()
    if model.config.takes_raw_text and model.transducer is not None:
        segmenter = Seq2SeqSegmenter(model.encoder, model.transducer)
    return Components(
        tokeniser=WordTokeniser(segmenter),
        lemmatiser=Seq2SeqLemmatiser(model) if model.config.predicts_lemmas else None,
    )
