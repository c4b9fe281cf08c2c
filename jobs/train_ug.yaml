# Uyghur morphemes, from THUUyMorph's word list.
kind: train
data:
  train: ../data/morph-ug-thuuymorph/train.seg.xz
  dev: ../data/morph-ug-thuuymorph/dev.seg.xz
output: {path: ../models/ug}
segmenter: {batch_size: 32, epochs: 10}  # for a long list of single words
