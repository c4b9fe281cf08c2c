# Segment and lemmatise Japanese with the most accurate model. For your own corpus:
#   corpusflow submit jobs/segment_ja.yaml --input 'corpus/*.txt.xz' --output out/mine
kind: annotate
model: ja
input:
  paths: [sample/]
output:
  path: ../out/ja
  format: parquet
  fields: [tokens, lemmas]
