# Finnish morphemes, from the word list of Morpho Challenge 2010.
kind: train
data:
  train: ../data/morph-fi-mc2010/train.seg.xz
  dev: ../data/morph-fi-mc2010/dev.seg.xz
output: {path: ../models/fi}
