# Long words, their morphemes and their lemmas, in one pass.
# For Czech, which has no lemmas: --set model=cs --set 'output.fields=[tokens,morphemes]'
kind: annotate
model: ja-long
input:
  paths: [sample/]
output:
  path: ../out/morphemes
  fields: [tokens, morphemes, lemmas]
