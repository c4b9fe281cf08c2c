# Farsi morphemes, from MorphScore's word list.
kind: train
data:
  train: ../data/morph-fa-morphscore/train.seg.xz
  dev: ../data/morph-fa-morphscore/dev.seg.xz
output: {path: ../models/fa}
