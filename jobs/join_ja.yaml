# The bundled `ja-long`: long-unit words, whose morphemes are the words of `ja`.
kind: join
base: ja
data:
  train: ../data/ud-ja-gsdluw/train.conllu.xz
  dev: ../data/ud-ja-gsdluw/dev.conllu.xz
output: {path: ../models/ja-long}
notice: notice_ja_long.md
