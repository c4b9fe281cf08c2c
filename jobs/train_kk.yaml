# Kazakh morphemes, from KazNLP's word list.
kind: train
data:
  train: ../data/morph-kk-kaznlp/train.seg.xz
  dev: ../data/morph-kk-kaznlp/dev.seg.xz
output: {path: ../models/kk}
segmenter: {batch_size: 32, epochs: 15}  # for a long list of single words
