# The ensemble of Shao (2017) on the treebank alone. The defaults are its published settings.
kind: train
data:
  train: ../data/ud-ja-gsd/train.conllu.xz
  dev: ../data/ud-ja-gsd/dev.conllu.xz
output: {path: ../models/ja-gold}
segmenter: {members: 4, epochs: 30}
resources: {workers_per_model: 1}
