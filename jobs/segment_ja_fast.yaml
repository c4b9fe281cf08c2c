# Segment and lemmatise Japanese with the fastest model. For your own corpus:
#   corpusflow submit jobs/segment_ja_fast.yaml --input 'corpus/*.txt.xz' --output out/mine
kind: annotate
model: ja-fast
input:
  paths: [sample/]
output:
  path: ../out/ja-fast
  format: parquet
  fields: [tokens, lemmas]
