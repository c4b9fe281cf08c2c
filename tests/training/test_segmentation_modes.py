"""Models of morphemes, syllables and long words, trained by one group on a real Ray."""

import itertools
import json
import random

import pytest

import corpusflow
from corpusflow.models.bundle import load_bundle, read_metadata
from tests.harness.jobs import encode_text_lines, write_file
from tests.harness.texts import format_conllu, make_toy_sentences
from tests.harness.training import submit_in_process, write_training_job

SMALL_SEGMENTER = {"members": 1, "epochs": 5, "state_size": 16, "trigram_size": 4, "dropout": 0.1}
STEMS = ["talo", "kala", "koira", "kirja", "auto", "pöytä", "kukka", "meri", "järvi", "katu", "puu", "lintu"]
FINNISH_WORDS = [
    "\\\\".join(filter(None, morphemes))
    for morphemes in itertools.product(STEMS, ["", "ssa", "lle"], ["", "ni", "mme"])
]
VIETNAMESE_WORDS = ["học sinh", "máy tính", "giáo viên", "sách", "bàn", "xe đạp", "gà", "bệnh viện"]


def encode_spaced_conllu(sentences):
    conllu = format_conllu([[(word, word, "NOUN") for word in sentence] for sentence in sentences])
    return conllu.replace("SpaceAfter=No", "_")


def write_data_files(directory):
    rng = random.Random(0)
    finnish_sentences = [" ".join(rng.sample(FINNISH_WORDS, 3)) + " ." for _ in range(200)]
    vietnamese_sentences = [rng.sample(VIETNAMESE_WORDS, 4) for _ in range(200)]
    long_word_sentences = [
        [(noun + particle, noun + particle, "NOUN"), *rest]
        for (noun, _, _), (particle, _, _), *rest in make_toy_sentences(100)
    ]
    files = {
        "sentences.seg": encode_text_lines(finnish_sentences),
        "words.seg": encode_text_lines(FINNISH_WORDS),
        "lemmas.conllu": format_conllu([[("talossa", "talo", "NOUN")]] * 5),
        "finnish.txt": encode_text_lines(word.replace("\\", "") for word in FINNISH_WORDS * 20),
        "syllables.conllu": encode_spaced_conllu(vietnamese_sentences),
        "vietnamese.txt": encode_text_lines(map(" ".join, vietnamese_sentences)),
        "long.conllu": format_conllu(long_word_sentences),
        "invalid.seg": "ta\\\\lo\nkala\tka @@lo\n",
    }
    for name, content in files.items():
        write_file(directory / name, content)


def make_splits(files):
    return {"train": files, "dev": files}


@pytest.fixture(scope="module")
def group_directory(ray_cluster, tmp_path_factory):
    """One submit trains all the models, and one of its jobs fails."""
    directory = tmp_path_factory.mktemp("group")
    write_data_files(directory)
    tagger = {"kind": "train", "segmenter": SMALL_SEGMENTER}
    jobs = {
        "sentences": tagger | {"data": make_splits(["sentences.seg", "lemmas.conllu"])},
        "student": {
            "kind": "distil",
            "data": make_splits("words.seg"),
            "teacher": {"model": "./sentences", "raw": "finnish.txt"},
        },
        "syllables": tagger | {"data": make_splits("syllables.conllu") | {"raw": "vietnamese.txt"}},
        "long": {"kind": "join", "data": make_splits("long.conllu"), "base": "ja-fast"},
        "invalid": {"kind": "distil", "data": make_splits("invalid.seg")},
    }
    job_files = [write_training_job(directory, name, **job).name for name, job in jobs.items()]
    group_file = write_file(directory / "group.yaml", json.dumps({"kind": "group", "jobs": job_files}))
    result = submit_in_process(group_file)
    assert result.stdout.count("Wrote") == 4, result.error
    assert "invalid.seg, line 2: " in result.error
    assert "falls back" not in result.stderr
    return directory


def test_sentence_model_gives_morphemes_and_lemmas_and_has_a_tag_for_spaces(group_directory):
    model = corpusflow.load(group_directory / "sentences")
    assert model.morphemes("Kalalle, talossa!") == [["Kala", "lle"], [","], ["talo", "ssa"], ["!"]]
    assert model.lemmas("talossa!") == ["talo", "!"]
    assert len(load_bundle(str(group_directory / "sentences")).sections["member-0"]["output.bias"]) == 5


def test_student_waits_for_its_teacher_and_learns_morphemes(group_directory):
    assert read_metadata(str(group_directory / "student")).kind == "compiled"
    model = corpusflow.load(group_directory / "student")
    assert model.morphemes("AUTOSSANI.") == [["AUTO", "SSA", "NI"], ["."]]


def test_syllables_are_joined_with_lexicon_features_from_raw_text(group_directory):
    model = corpusflow.load(group_directory / "syllables")
    assert model.tokens("Giáo viên sách xe đạp gà") == ["Giáo viên", "sách", "xe đạp", "gà"]
    assert load_bundle(str(group_directory / "syllables")).sections["evidence"]["slots"].any()


def test_short_words_are_joined(group_directory):
    model = corpusflow.load(group_directory / "long")
    assert model.morphemes("猫が本を見た。")[:2] == [["猫", "が"], ["本"]]


def test_second_submit_selects_only_the_failed_job(group_directory, cli):
    lines = cli("submit", group_directory / "group.yaml", "--dry-run").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["Kept"] * 4 + ["Would"]
    assert lines[-1].endswith("invalid.")
