# The bundled `ja`: text that UniDic has labelled, then the treebank. First run prepare_ja.py.
kind: train
data:
  train: ../data/ud-ja-gsd/train.conllu.xz
  dev: ../data/ud-ja-gsd/dev.conllu.xz
  lexicon: ../out/prepared-ja/words.tsv
teacher: {corpus: ../out/prepared-ja/labelled.parquet}
output: {path: ../models/ja, keep_work: true}
segmenter:
  members: 2
  character_size: 48
  bigram_size: 32
  trigram_size: 16
  state_size: 128
  min_count: 5
  pretraining: {epochs: 20, decay: 0.1}
  epochs: 8
  learning_rate: 0.03
  dropout: 0.2
  choose_from_epoch: 1
lemmatiser: {weight_bytes: 2000000}
notice: notice_ja.md
