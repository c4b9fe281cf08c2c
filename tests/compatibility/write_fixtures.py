"""Write `fixtures/0.1.0`: one small instance of each format that corpusflow 0.1.0 stores.

Run it with the released commit, 0d01209, and never with later code. It refuses any other commit:

    git worktree add ../released 0d01209
    script=$PWD/tests/compatibility/write_fixtures.py python=$PWD/.venv/bin/python
    cd ../released && PYTHONPATH=$PWD $python $script

A failing compatibility test means that users' files no longer open: fix the code, not the fixtures.
The script uses only the command line, `load`, `query_analyser` and the stored files.
"""

import gzip
import html
import itertools
import json
import os
import random
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import yaml
from safetensors.numpy import load_file

import corpusflow

RELEASED_COMMIT = "0d01209"
FIXTURE_DIRECTORY = Path(__file__).resolve().parent / "fixtures" / "0.1.0"
# A job stores each input's absolute path and mtime. Tests replace this prefix and restore this mtime.
BUILD_DIRECTORY = Path("/tmp/corpusflow-fixtures")
INPUT_MTIME_NS = 1_700_000_000 * 10**9
TABLE_FORMATS = ("parquet", "arrow", "jsonl")

SUBJECTS = ["猫", "先生", "子ども", "学生", "医者", "ロボット"]
OBJECTS = ["本", "手紙", "新聞", "地図", "パン", "写真"]
VERBS = {"見": "見る", "届け": "届ける"}
VERBS |= {f"{stem}い": f"{stem}く" for stem in "書置描焼磨巻拭"}
VERBS |= {f"{stem}し": f"{stem}す" for stem in "探隠返渡貸残戻"}
COMPOUNDS = ["東京大学", "日本料理", "国際会議", "経済政策"]

TEXTS = [
    "猫が手紙を書いた。",
    "ロボットは古い地図を探した。",
    "ﾛﾎﾞｯﾄもﾊﾟﾝを焼いた。 先生が見た",
    "雨が降りそうだったので、傘を持って出かけた。",
    "医者は https://example.com/a?b=1 を3.14回見た🎂",
    "",
    None,
]
# The lemmatiser looks up a word of its training data, so only the unseen verbs reach its network.
SPACED_TEXTS = [
    "猫 が 手紙 を 書い た 。",
    "学生 は 本 を 開い た 。",
    "医者 も 写真 を 消し た 。",
    "",
    None,
]
# A join bundle depends on its bundled base. Any accurate base splits and labels these in the same way.
COMPOUND_TEXTS = ["先生が東京大学を見た。", "学生は日本料理を探した。", "猫が本を見た。", "", None]
QUERIES = ["誰が手紙を書いた？", "ﾛﾎﾞｯﾄはＡＢＣを探した。", "猫が新聞地図を見た", ""]


def extract_report_rows(page):
    """Return the text of each data row and each sample of an HTML report, without markup."""
    elements = re.findall(r'<tr><td.*?</tr>|<div class="sample">.*?</div>', page, re.DOTALL)
    return [" ".join(html.unescape(re.sub(r"<[^>]*>", " ", element)).split()) for element in elements]


def read_parquet_rows(output_directory):
    return [
        row for part in sorted(output_directory.glob("part-*")) for row in pq.read_table(part).to_pylist()
    ]


def read_rejected_rows(output_directory):
    files = sorted(output_directory.glob("_rejected/*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]


def parse_epoch_losses(log):
    """Return the loss of each epoch in a training job's log, by epoch number."""
    return {int(epoch): float(loss) for epoch, loss in re.findall(r"epoch (\d+)/\d+, loss ([\d.]+)", log)}


def write_file(name, content):
    path = BUILD_DIRECTORY / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def write_input(name, content):
    path = write_file(f"inputs/{name}", content)
    os.utime(path, ns=(INPUT_MTIME_NS, INPUT_MTIME_NS))
    return path


def write_expected(directory, expected):
    write_file(f"{directory}/expected.json", json.dumps(expected, ensure_ascii=False, indent=1) + "\n")


def write_job(directory, job):
    """Write `directory/job.yaml`, whose output is `directory/output`."""
    output = job.get("output", {}) | {"path": str(BUILD_DIRECTORY / directory / "output")}
    content = yaml.safe_dump(job | {"output": output}, allow_unicode=True, sort_keys=False)
    return write_file(f"{directory}/job.yaml", content)


def run_cli(*arguments, expected_status=0):
    command = [sys.executable, "-m", "corpusflow", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert result.returncode == expected_status, result.stderr
    return result


def generate_sentences(count, objects=OBJECTS, seed=0):
    """Return `count` distinct sentences, each a list of (form, lemma, part of speech)."""
    combinations = list(itertools.product(SUBJECTS, "がはも", objects, VERBS))
    return [
        [
            (subject, subject, "NOUN"),
            (particle, particle, "ADP"),
            (noun, noun, "NOUN"),
            ("を", "を", "ADP"),
            (verb, VERBS[verb], "VERB"),
            ("た", "た", "AUX"),
            ("。", "。", "PUNCT"),
        ]
        for subject, particle, noun, verb in random.Random(seed).sample(combinations, count)
    ]


def generate_texts(count, seed):
    return ["".join(word[0] for word in sentence) for sentence in generate_sentences(count, seed=seed)]


def write_treebank(name, objects, train_count=80):
    blocks = [
        "".join(
            f"{number}\t{form}\t{lemma}\t{pos}\t_\t_\t_\t_\t_\tSpaceAfter=No\n"
            for number, (form, lemma, pos) in enumerate(sentence, 1)
        )
        + "\n"
        for sentence in generate_sentences(train_count + 10, objects)
    ]
    splits = {"train": blocks[:train_count], "dev": blocks[train_count:]}
    return {split: write_input(f"{name}-{split}.conllu", "".join(lines)) for split, lines in splits.items()}


def write_bundle(kind, job, texts):
    """Train a bundle, store its annotations of `texts`, and return the training log."""
    log = run_cli("submit", write_job(f"bundles/{kind}", job)).stderr
    # A seq2seq job writes each variant to a subdirectory.
    (description,) = (BUILD_DIRECTORY / "bundles" / kind).rglob("bundle.json")
    rows = corpusflow.load(description.parent).annotate(texts).to_pylist()
    bundle = str(description.parent.relative_to(BUILD_DIRECTORY))
    write_expected(f"bundles/{kind}", {"bundle": bundle, "texts": texts, "rows": rows})
    return log


def write_checkpoint(job, uninterrupted_log):
    """Kill a training job when it logs its second epoch, whose checkpoint may not be stored yet."""
    command = [sys.executable, "-m", "corpusflow", "submit", write_job("checkpoint", job)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as process:
        next(line for line in process.stderr if "epoch 2/" in line)
        driver = psutil.Process(process.pid)
        for member in [driver, *driver.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    # The kill can leave a second checkpoint directory. Ray Train resumes from the one in its snapshot.
    (snapshot_file,) = (BUILD_DIRECTORY / "checkpoint").rglob("checkpoint_manager_snapshot.json")
    latest_name = json.loads(snapshot_file.read_bytes())["latest_checkpoint_result"]["checkpoint_dir_name"]
    for directory in snapshot_file.parent.glob("checkpoint_*/"):
        if directory.name != latest_name:
            shutil.rmtree(directory)
    state = load_file(snapshot_file.parent / latest_name / "state.safetensors")
    finished_epoch_count = len(state["progress/curve"])
    losses = parse_epoch_losses(uninterrupted_log)
    assert finished_epoch_count < len(losses)
    write_expected("checkpoint", {"finished_epoch_count": finished_epoch_count, "losses": [*losses.values()]})


def write_segmenter_bundles_and_checkpoint():
    data = write_treebank("short", OBJECTS)
    common = {"data": data, "lemmatiser": {"weight_bytes": 1024}}
    write_bundle("compiled", {"kind": "distil", **common, "segmenter": {"rows": 256}}, TEXTS)

    join_data = write_treebank("long", OBJECTS[:2] + COMPOUNDS)
    join_job = {"kind": "join", "base": "ja-fast", **common, "segmenter": {"weight_bytes": 1024}}
    write_bundle("join", join_job | {"data": join_data}, COMPOUND_TEXTS)

    sizes = {"character_size": 8, "bigram_size": 4, "trigram_size": 4, "state_size": 8}
    tagger_job = {
        "kind": "train",
        **common,
        "segmenter": {"members": 1, "epochs": 5, "dropout": 0.1, **sizes},
    }
    log = write_bundle("tagger", tagger_job, TEXTS)
    write_checkpoint(tagger_job | {"output": {"keep_work": True}}, log)


def write_seq2seq_bundle():
    # An unseen word is decoded only if a rare training word with the same last character changed.
    data = write_treebank("rare", OBJECTS, train_count=24)
    settings = {"epochs": 16, "choose_from_epoch": 16, "optimiser": "adam", "learning_rate": 0.02}
    settings |= {
        "dropout": 0,
        "batch_size": 6,
        "word_size": 8,
        "state_size": 12,
        "encoder_depth": 1,
        "decoder_depth": 1,
    }
    variants = [{"task": "word2word", "context": 2}]
    seq2seq_job = {"kind": "seq2seq", "data": data, "settings": settings, "variants": variants}
    write_bundle("seq2seq", seq2seq_job, SPACED_TEXTS)
    row = json.loads((BUILD_DIRECTORY / "bundles/seq2seq/expected.json").read_bytes())["rows"][1]
    assert row["lemmas"] != row["tokens"], "The expected lemmas do not depend on the network."


def write_corpus_job(directory, expected_status, **keys):
    job = {"kind": "annotate", "model": str(BUILD_DIRECTORY / "bundles/compiled/output"), **keys}
    run_cli("submit", write_job(directory, job), expected_status=expected_status)
    return BUILD_DIRECTORY / directory / "output"


def encode_documents(texts):
    rows = [{"id": f"d{index}", "text": text, "year": 2000 + index} for index, text in enumerate(texts)]
    return [json.dumps(row, ensure_ascii=False) + "\n" for row in rows]


def write_finished_jobs():
    lines = encode_documents(TEXTS + generate_texts(5, seed=1))
    lines.insert(9, '{"id": "truncated", "text": "猫が\n')
    input_keys = {"paths": [write_input("documents.jsonl", "".join(lines))], "piece_bytes": 512}
    for table_format in TABLE_FORMATS:
        directory = f"finished/{table_format}"
        output_keys = {"format": table_format, "fields": ["tokens", "lemmas", "pos", "starts", "ends"]}
        output_directory = write_corpus_job(directory, 3, input=input_keys, output=output_keys)
        export_file, report_file = BUILD_DIRECTORY / "export.conllu", BUILD_DIRECTORY / "report.html"
        export_options = ["--format", "conllu"]
        run_cli("export", output_directory, export_file, *export_options)
        run_cli("report", output_directory, "--to", report_file)
        expected = {
            "row_count": len(lines),
            "rejected_rows": read_rejected_rows(output_directory),
            "export_options": export_options,
            "export": export_file.read_bytes().decode(),
            "report_rows": extract_report_rows(report_file.read_bytes().decode()),
        }
        write_expected(directory, expected)
        export_file.unlink()
        report_file.unlink()


def write_search_index():
    output_directory = write_corpus_job(
        "index",
        0,
        dictionary=write_input("dictionary.txt", "新聞地図\n"),
        input={"paths": [write_input("passages.jsonl", "".join(encode_documents(TEXTS)))]},
        output={"format": "pyserini", "search": {"stop_words": ["誰", "を"]}},
    )
    analyse = corpusflow.query_analyser(output_directory)
    write_expected("index", {"terms": {query: analyse(query) for query in QUERIES}})


def write_interrupted_job():
    """Finish a job, then reduce its output to a state that a kill can leave."""

    def encode_lines(seed):
        lines = [f"{text}\n".encode() for text in generate_texts(30, seed)]
        # One rejected row is in a finished part, and one is in an unfinished part.
        lines[2] = lines[27] = b"invalid \xff\n"
        return b"".join(lines)

    paths = [
        write_input("streamed.txt.gz", gzip.compress(encode_lines(2), mtime=0)),
        write_input("ranged.txt", encode_lines(3)),
    ]
    output_directory = write_corpus_job("interrupted", 3, input={"paths": paths, "piece_bytes": 256})
    expected = {
        "rows": read_parquet_rows(output_directory),
        "rejected_rows": read_rejected_rows(output_directory),
    }
    write_expected("interrupted", expected)

    # A part is named part-TASK-PIECE. Task 0 is the stream, and each later task is one byte range.
    names = sorted(part.stem for part in output_directory.glob("part-*"))
    streamed = [name for name in names if name.startswith("part-0000000-")]
    ranged = names[len(streamed) :]
    assert len(streamed) >= 4 and len(ranged) >= 4, names
    for name in set(names) - {*streamed[:2], ranged[0], ranged[2]}:
        (output_directory / f"{name}.parquet").unlink()
        # A commit writes the receipt before the part, so a kill can leave a receipt with no part.
        if name != ranged[1]:
            (output_directory / "_state/receipts" / name).unlink()
            (output_directory / "_state/rejected" / name).unlink(missing_ok=True)
    shutil.rmtree(output_directory / "_rejected")
    (output_directory / "_manifest.json").unlink()
    (output_directory / "_state/timing").unlink()
    (output_directory / "_state/owner").write_text("0" * 32)


def write_fixtures():
    package_directory = Path(corpusflow.__file__).parent
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=package_directory, text=True).strip()
    if not commit.startswith(RELEASED_COMMIT):
        sys.exit(f"{package_directory} is at commit {commit}, but the fixtures require {RELEASED_COMMIT}.")
    BUILD_DIRECTORY.mkdir()
    try:
        write_segmenter_bundles_and_checkpoint()
        write_seq2seq_bundle()
        write_finished_jobs()
        write_search_index()
        write_interrupted_job()
        shutil.rmtree(FIXTURE_DIRECTORY, ignore_errors=True)
        shutil.copytree(BUILD_DIRECTORY, FIXTURE_DIRECTORY)
    finally:
        shutil.rmtree(BUILD_DIRECTORY)


if __name__ == "__main__":
    write_fixtures()
