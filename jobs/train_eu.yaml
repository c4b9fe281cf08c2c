# Basque morphemes, from MorphScore's word list.
kind: train
data:
  train: ../data/morph-eu-morphscore/train.seg.xz
  dev: ../data/morph-eu-morphscore/dev.seg.xz
output: {path: ../models/eu}
