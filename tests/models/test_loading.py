"""Finding, validating and pickling a model."""

import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import corpusflow
from corpusflow.errors import UsageError
from corpusflow.models.bundle import CorruptBundleError, load_bundle, serialise_bundle
from tests.harness.jobs import write_file

BUNDLED_DIRECTORY = Path(corpusflow.__file__).parent / "models/bundled"


def write_bundle(directory, bundle):
    for file_name, content in serialise_bundle(bundle.metadata, bundle.sections).items():
        write_file(directory / file_name, content)
    return directory


def update_metadata_file(directory, **values):
    file = directory / "bundle.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | values))


@pytest.fixture
def bundle_directory(tmp_path):
    return write_bundle(tmp_path, load_bundle("ja-fast"))


def test_directory_can_be_loaded(bundle_directory):
    assert corpusflow.load(bundle_directory).tokens("猫だ") == ["猫", "だ"]


def test_unknown_name_lists_the_bundled_models():
    with pytest.raises(UsageError, match=r"'ja_fast'.*ja, ja-fast"):
        corpusflow.load("ja_fast")


def test_later_format_version_asks_for_an_upgrade(bundle_directory):
    update_metadata_file(bundle_directory, format_version=99)
    with pytest.raises(UsageError, match=r"format_version 99.*Upgrade"):
        corpusflow.load(bundle_directory)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"kind": "parser"}, "kind must be one of .*, got 'parser'"),
        ({"fields": [1]}, r"fields must be a list of strings, got \[1\]"),
        ({"settings": {"layout": 1}}, "settings.layout must be a string, got 1"),
        ({"fields": ["tokens"]}, "do not match the digest"),
    ],
)
def test_invalid_metadata_is_refused(bundle_directory, values, message):
    update_metadata_file(bundle_directory, **values)
    with pytest.raises(CorruptBundleError, match=message):
        corpusflow.load(bundle_directory)


@pytest.mark.parametrize("file_name", ["arrays.safetensors", "bundle.json"])
def test_truncated_file_is_detected(bundle_directory, file_name):
    file = bundle_directory / file_name
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(CorruptBundleError, match="is corrupt"):
        corpusflow.load(bundle_directory)


@pytest.mark.parametrize(
    ("model_name", "section", "array_name", "corrupt", "message"),
    [
        ("ja-fast", "boundaries", "direct", lambda array: array[:10], "direct must have 98304 rows, got 10"),
        ("ja-fast", "boundaries", "hashed", lambda array: array.astype(np.uint8), "uint32, got uint8"),
        ("ja-fast", "labeller", "slots", lambda array: array | 1, "is corrupt"),
        ("ja-fast", "labeller", "classes", lambda array: array[:100], "is corrupt"),
        ("ja-fast", "labeller", "classes", lambda array: array + 30000, "is corrupt"),
        ("ja-fast", "labeller", "weights", lambda array: array[:10], "weights"),
        ("ja-long", "joins", "weights", lambda array: array[:0], "joins/weights .* got 0"),
        ("ja", "member-0", "tables.1.weight", lambda array: array[:10], "member"),
        ("ja", "member-1", "gru.bias_hh_l0", lambda array: array[:10], "member"),
    ],
)
def test_array_that_would_make_a_kernel_read_out_of_bounds_is_refused(
    tmp_path, model_name, section, array_name, corrupt, message
):
    bundle = load_bundle(model_name)
    arrays = bundle.sections[section]
    arrays[array_name] = corrupt(arrays[array_name])
    with pytest.raises(CorruptBundleError, match=message):
        corpusflow.load(write_bundle(tmp_path, bundle))


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda bundle: bundle.sections.pop("boundaries"), "'boundaries' is missing"),
        (lambda bundle: bundle.sections.pop("labeller"), r"fields must be \['tokens', 'starts', 'ends'\]"),
        (lambda bundle: bundle.metadata.settings.update(layout="lines"), "layout must be .*, got 'lines'"),
    ],
)
def test_inconsistent_bundle_is_refused(tmp_path, corrupt, message):
    bundle = load_bundle("ja-fast")
    corrupt(bundle)
    with pytest.raises(CorruptBundleError, match=message):
        corpusflow.load(write_bundle(tmp_path, bundle))


@pytest.mark.parametrize("model_name", ["ja", "ja-fast"])
def test_unusable_device_is_refused(model_name):
    with pytest.raises(UsageError, match="cuda:99"):
        corpusflow.load(model_name, device="cuda:99")


@pytest.mark.parametrize("model_name", ["ja", "ja-fast"])
def test_pickle_contains_the_dictionary(tmp_path, model_name):
    dictionary = write_file(tmp_path / "words.txt", "猫の手\tねこのて\n")
    pickled = pickle.dumps(corpusflow.load(model_name, dictionary=dictionary))
    dictionary.unlink()
    assert pickle.loads(pickled).lemmas("猫の手も") == ["ねこのて", "も"]


def test_pickle_from_version_0_1_0_can_be_loaded():
    """Version 0.1.0 wrote the file, so it must not be regenerated.

    It holds a compiled model whose weights are all zero, a lemmatiser that copies, the dictionary entry
    `猫の手` with the lemma `ねこのて`, and the pattern `#.`.
    """
    content = gzip.decompress(Path(__file__).with_name("annotator-0.1.0.pickle.gz").read_bytes())
    annotator = pickle.loads(content)
    assert annotator.fields == ("tokens", "lemmas", "starts", "ends")
    assert annotator.lemmas("その猫の手も#犬だ") == ["その", "ねこのて", "も", "#犬", "だ"]


@pytest.mark.parametrize(
    ("model_names", "max_bytes", "card_terms"),
    [
        (["ja"], 20e6, ["UniDic", "word_f1"]),
        (["ja-fast"], 12e6, ["UniDic", "word_f1"]),
        (["cs", "vi", "ja-long"], 16e6, []),
    ],
)
def test_bundled_models_are_small_and_have_model_cards(model_names, max_bytes, card_terms):
    directories = [BUNDLED_DIRECTORY / name for name in model_names]
    assert sum(file.stat().st_size for directory in directories for file in directory.iterdir()) <= max_bytes
    for directory in directories:
        model_card = (directory / "CARD.md").read_text(encoding="utf-8")
        assert all(term in model_card for term in ["CC BY-SA 4.0", *card_terms])
