# Czech morphemes at corpus speed. First run prepare_cs.py.
kind: distil
data:
  train: ../data/morph-cs-sig22-word/train.seg.xz
  dev: ../data/morph-cs-sig22-word/dev.seg.xz
teacher: {model: cs, raw: ../out/words-cs.txt}
output: {path: ../models/cs-fast}
