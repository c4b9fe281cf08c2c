# The bundled `ja-fast`: text that `ja` has labelled, then the treebank. First run prepare_ja.py.
kind: distil
data:
  train: ../data/ud-ja-gsd/train.conllu.xz
  dev: ../data/ud-ja-gsd/dev.conllu.xz
  lexicon: ../out/prepared-ja/words.tsv
teacher: {model: ja, raw: ../out/prepared-ja/raw.txt}
output: {path: ../models/ja-fast, keep_work: true}
segmenter: {teacher_passes: 2, rows: 600000}
lemmatiser: {features: few, min_share: 0.01}
notice: notice_ja.md
