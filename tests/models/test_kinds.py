"""The MODEL_KINDS registry: a new kind needs only a loader and one entry."""

import dataclasses
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

import corpusflow
from corpusflow.errors import UsageError
from corpusflow.formats.treebank import read_treebank
from corpusflow.models.bundle import BundleMetadata, load_bundle, read_metadata, serialise_bundle
from corpusflow.models.constraints import ConstraintOptions
from corpusflow.models.evaluation import evaluate_bundle
from corpusflow.models.interfaces import Components, build_token_edits
from corpusflow.models.kinds import (
    LARGE_SHARDS,
    MODEL_KINDS,
    ModelKind,
    ShardSizePolicy,
    get_model_kind,
    select_shard_size_policy,
)
from corpusflow.models.labeller import components as labeller_components
from corpusflow.models.loading import create_annotator
from corpusflow.models.tokenisers import WordTokeniser
from corpusflow.text.mask import FREE, SPLIT
from tests.harness.jobs import list_parts, make_job, run_to_table, write_file
from tests.harness.texts import format_conllu


@dataclasses.dataclass
class DelimiterSegmenter:
    """Starts a token at each of some characters."""

    char_ids: np.ndarray

    def predict_boundaries(self, graphemes, boundary_mask):
        is_delimiter = np.isin(graphemes.char_ids, self.char_ids)
        return ((boundary_mask == SPLIT) | ((boundary_mask == FREE) & is_delimiter)).astype(np.uint8)


class LengthLemmatiser:
    """Gives each token its length as its lemma."""

    def predict_lemmas(self, block, pos_tags):
        return build_token_edits(dict(enumerate(map(str, block.tokens.ends - block.tokens.starts))))

    def find_known_words(self, graphemes, tokens):
        return np.zeros(len(tokens.starts), bool)


def load_toy_components(bundle, device):
    segmenter = DelimiterSegmenter(bundle.sections["toy"]["delimiters"])
    return Components(tokeniser=WordTokeniser(segmenter), lemmatiser=LengthLemmatiser())


@pytest.fixture
def toy_model(tmp_path, monkeypatch):
    """Register the kind "toy", and return the directory of a bundle of that kind."""
    kind = ModelKind(
        loader=f"{__name__}:load_toy_components",
        supports_gpu=False,
        shard_size=ShardSizePolicy(min_bytes=4096, max_bytes=4096, target_shard_count=1),
        can_replace_lemmatiser=True,
    )
    monkeypatch.setitem(MODEL_KINDS, "toy", kind)
    metadata = BundleMetadata(kind="toy", fields=["tokens", "lemmas", "starts", "ends"], settings={})
    sections = {"toy": {"delimiters": np.array([ord("の")], np.uint16)}}
    for file_name, content in serialise_bundle(metadata, sections).items():
        write_file(tmp_path / "toy" / file_name, content)
    return str(tmp_path / "toy")


def test_new_kind_can_be_loaded_and_pickled(toy_model):
    annotator = pickle.loads(pickle.dumps(corpusflow.load(toy_model)))
    assert annotator.lines(["猫の手の先だ"], ["tokens", "lemmas"]).decode() == "猫|1 の手|2 の先だ|3\n"
    with pytest.raises(UsageError, match=r"'cuda'.*toy model.*CPU only"):
        corpusflow.load(toy_model, device="cuda")


def test_new_kind_obeys_a_dictionary(toy_model, tmp_path):
    annotator = corpusflow.load(
        toy_model, dictionary=write_file(tmp_path / "words.txt", "猫の手\tねこ\n犬\n")
    )
    assert annotator.lemmas("その猫の手の犬") == ["1", "1", "ねこ", "1", "犬"]
    assert annotator.lemmas("猫の手だよ") == ["ねこ", "2"]  # This block has a different number of rules.


def test_new_kind_can_replace_the_lemmatiser_of_another(toy_model):
    annotator = corpusflow.load("ja-fast", lemmatiser=toy_model)
    assert annotator.lemmas("読んだ") == ["2", "1"]
    assert annotator.lines(["読んだ"], ["lemmas", "pos"]) == b"2|VERB 1|AUX\n"


def test_new_kind_can_be_evaluated(toy_model, tmp_path):
    conllu = format_conllu([[(form, "_", "_") for form in "猫の手"]])
    gold = read_treebank(str(write_file(tmp_path / "gold.conllu", conllu)))
    scores = evaluate_bundle(toy_model, gold, lemmatiser=None, device="cpu", constrained=True)
    assert scores == pytest.approx({"word_f1": 40})  # One match, among two predicted and three gold words.


def test_new_kind_runs_in_a_job_with_its_own_shard_size(toy_model, tmp_path):
    corpus = write_file(tmp_path / "corpus.txt", "猫の手\n" * 1000)  # 10,000 bytes
    job = make_job(corpus, tmp_path / "out", model=toy_model, fields=["tokens", "lemmas"])
    expected_row = {"text": "猫の手", "tokens": ["猫", "の手"], "lemmas": ["1", "2"]}
    assert run_to_table(job).to_pylist() == [expected_row] * 1000
    assert len(list_parts(tmp_path / "out")) == 3


def test_job_takes_the_shard_size_of_its_slowest_model():
    compiled, compound = (get_model_kind(read_metadata(name)) for name in ("ja-fast", "ja-long"))
    policy = select_shard_size_policy([compiled, compound])
    assert policy == MODEL_KINDS["tagger"].shard_size  # The base of ja-long is a tagger.
    assert [policy.compute_shard_bytes(size) for size in (0, 64 << 20, 1 << 40)] == [
        256 << 10,
        1 << 20,
        4 << 20,
    ]
    assert select_shard_size_policy([]) == LARGE_SHARDS


def test_labeller_runs_once_for_both_lemmas_and_pos(monkeypatch):
    calls = []
    load_labeller = labeller_components.load_labeller

    def load_counting_labeller(*arguments):
        labeller = load_labeller(*arguments)

        def predict(graphemes, tokens, lemmas_only):
            calls.append(lemmas_only)
            return labeller.predict(graphemes, tokens, lemmas_only)

        return dataclasses.replace(labeller, predict=predict)

    monkeypatch.setattr(labeller_components, "load_labeller", load_counting_labeller)
    annotator = create_annotator(load_bundle("ja-fast"), options=ConstraintOptions())
    for fields, expected_calls in ((["tokens"], []), (["lemmas"], [True]), (["lemmas", "pos"], [False])):
        calls.clear()
        annotator.annotate(["本を読んだ"], fields)
        assert calls == expected_calls


def test_reading_the_registry_imports_neither_numba_nor_torch():
    script = """
import json, sys
from corpusflow.models.bundle import read_metadata
from corpusflow.models.kinds import get_model_kind
assert get_model_kind(read_metadata("ja")).supports_gpu
print(json.dumps(list(sys.modules)))
"""
    modules = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert not {"numba", "torch"} & set(modules)
