"""Training of compiled models, which needs no Ray."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusflow
from corpusflow.errors import InputError, UsageError
from corpusflow.models.bundle import read_metadata
from corpusflow.spec.training import DistilJob
from tests.harness.jobs import write_file
from tests.harness.texts import format_conllu, make_toy_sentences
from tests.harness.training import train_models, write_treebank


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_treebank(tmp_path_factory.mktemp("treebank"))


def train_compiled_model(directory, **keys):
    train_models(DistilJob(output={"path": str(directory)}, **keys))
    return directory


def test_lemma_may_differ_from_its_word_by_a_vowel_sign(tmp_path):
    lemmas = {"घोड़े": "घोड़ा", "घोड़ी": "घोड़ी", "घोड़ा": "घोड़ा"}
    sentences = [[(form, lemma, "NOUN"), ("।", "।", "PUNCT")] for form, lemma in lemmas.items()]
    treebank = str(write_file(tmp_path / "hi.conllu", format_conllu(sentences * 20)))
    model = corpusflow.load(train_compiled_model(tmp_path / "hi", data={"train": treebank, "dev": treebank}))
    assert model.lemmas("घोड़ी। घोड़े।") == ["घोड़ी", "।", "घोड़ा", "।"]


def test_student_learns_the_teachers_words(data, tmp_path):
    text = "昨日は東京駅で友達と会った。"
    expected = ["昨日", "は", "東京", "駅", "で", "友達", "と", "会う", "た", "。"]
    teacher = {"model": "ja-fast", "raw": str(write_file(tmp_path / "raw.txt", f"{text}\n" * 50))}
    baseline = train_compiled_model(tmp_path / "baseline", data=data)
    student = train_compiled_model(tmp_path / "student", data=data, teacher=teacher)
    assert corpusflow.load(baseline).lemmas(text) != expected
    assert corpusflow.load(student).lemmas(text) == expected
    assert read_metadata(str(student)).training["dev"]["word_f1"] == 100


def test_unknown_verb_takes_the_rule_of_its_ending_and_unknown_noun_is_copied(data, tmp_path):
    verbs = [[(f"{stem}い", f"{stem}く", "VERB"), ("た", "た", "AUX")] for stem in "聞歩働泣咲焼"]
    train_file = write_file(tmp_path / "train.conllu", format_conllu(make_toy_sentences(50) + verbs))
    directory = train_compiled_model(tmp_path / "model", data=data | {"train": str(train_file)})
    model = corpusflow.load(directory, patterns="鰹|捌い")
    assert model.lemmas("鰹を捌いた") == model.lemmas("鰹 を 捌い た") == ["鰹", "を", "捌く", "た"]


def test_model_has_only_the_fields_of_its_data(tmp_path):
    spaced_file = str(write_file(tmp_path / "a.txt", "猫 が 鳴く\n"))
    directory = train_compiled_model(tmp_path / "model", data={"train": spaced_file, "dev": spaced_file})
    assert corpusflow.load(directory).annotate(["猫"]).column_names == ["tokens", "starts", "ends"]


def test_teacher_corpus_without_tokens_is_rejected(data, tmp_path):
    pq.write_table(pa.table({"text": ["猫"]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="no column `tokens`"):
        train_compiled_model(tmp_path / "model", data=data, teacher={"corpus": str(tmp_path / "a.parquet")})


def test_morpheme_data_requires_morphemes_from_dev_and_teacher(data, tmp_path):
    words = str(write_file(tmp_path / "words.seg", "talo\\\\ssa\n"))
    splits = {"train": words, "dev": words}
    with pytest.raises(InputError, match=r"`data\.dev` does not"):
        train_compiled_model(tmp_path / "model", data=splits | {"dev": data["dev"]})
    with pytest.raises(InputError, match="the teacher's text does not"):
        train_compiled_model(tmp_path / "model", data=splits, teacher={"corpus": data["dev"]})
    with pytest.raises(UsageError, match="ja-fast does not produce"):
        train_compiled_model(tmp_path / "model", data=splits, teacher={"model": "ja-fast", "raw": words})
