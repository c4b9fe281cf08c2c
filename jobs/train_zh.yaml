# Chinese words, from UD Chinese-GSD and Wikipedia.
kind: train
data:
  train: ../data/ud-zh-gsd/train.conllu.xz
  dev: ../data/ud-zh-gsd/dev.conllu.xz
  raw: [../data/raw-zh/wikipedia-traditional.txt.xz]
output: {path: ../models/zh}
