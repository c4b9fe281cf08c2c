# A compiled Chinese model, distilled from models/zh.
kind: distil
data:
  train: ../data/ud-zh-gsd/train.conllu.xz
  dev: ../data/ud-zh-gsd/dev.conllu.xz
# The glob also matches the file that prepare_zh.py writes.
teacher: {model: ../models/zh, raw: "../data/raw-zh/*-traditional.txt*"}
segmenter: {teacher_passes: 5, epochs: 2, learning_rate: 0.5}
output: {path: ../models/zh-fast}
