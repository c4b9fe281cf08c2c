# Every variant of B117474 (2018), side by side. Then: corpusflow report models/thesis-ja
kind: seq2seq
data:
  train: ../data/ud-ja-gsd/train.conllu.xz
  dev: ../data/ud-ja-gsd/dev.conllu.xz
  test: ../data/ud-ja-gsd/test.conllu.xz
output: {path: ../models/thesis-ja}
preprocess: true

# These train in about an hour and a quarter on two cores.
# Without any `settings`, every variant has its published settings.
settings:
  {epochs: 1, optimiser: adam, learning_rate: 0.005, decay: 0.4, batch_size: 24, thin_out: true,
   word_size: 64, state_size: 96, encoder_depth: 1, decoder_depth: 1, layer_norm: false}

variants:
  # The headline ones train until three epochs give no improvement, or to their limit, and so start first.
  - task: word2word
    context: [10, 30, 0]
    settings: {epochs: 16, patience: 3, decay: 0.15, average: true, bigrams: true, batch_size: 128}
  - {task: sent2sent, settings: &longer {epochs: 14, patience: 3, decay: 0.15, average: true, bigrams: true}}
  - {task: joint, maxratio: [0, 2], settings: *longer}
  - {task: segmentiser, settings: *longer}
  - {task: joint, symbols: bpe, maxratio: [0, 2]}
  - {task: segmentiser, symbols: bpe, maxratio: [0, 2]}
  - {task: sent2sent, symbols: bpe}
  - {task: word2word, context: [5, 15, 20, 25], settings: &words {batch_size: 128, state_size: 64}}
  - {task: word2word, symbols: [bpe, worpheme], context: [5, 10, 15, 20, 25, 30], settings: *words}
  - {task: lenpred, symbols: [digits, whole]}
  - {task: copying}
