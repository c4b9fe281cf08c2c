# The bundled `vi`: Vietnamese words, from UD Vietnamese-VTB and Wikipedia.
kind: train
data:
  train: ../data/ud-vi-vtb/train.conllu.xz
  dev: ../data/ud-vi-vtb/dev.conllu.xz
  raw: [../data/raw-vi/wikipedia.txt.xz]
output: {path: ../models/vi}
notice: notice_vi.md
