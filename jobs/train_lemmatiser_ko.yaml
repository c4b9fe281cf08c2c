# Korean, whose lemmas are morphemes joined by plus signs.
kind: seq2seq
data:
  train: ../data/ud-ko-gsd/train.conllu.xz
  dev: ../data/ud-ko-gsd/dev.conllu.xz
  test: ../data/ud-ko-gsd/test.conllu.xz
output: {path: ../models/thesis-ko}
settings:
  {epochs: 16, optimiser: adam, learning_rate: 0.005, decay: 0.1, average: true, dropout: 0.3, batch_size: 128,
   word_size: 96, state_size: 96, encoder_depth: 1, decoder_depth: 1, bigrams: true}
variants:
  - {task: word2word, context: 5}
