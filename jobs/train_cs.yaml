# The bundled `cs`: Czech morphemes, from the word list of SIGMORPHON 2022.
kind: train
data:
  train: ../data/morph-cs-sig22-word/train.seg.xz
  dev: ../data/morph-cs-sig22-word/dev.seg.xz
output: {path: ../models/cs}
# Selected on dev, where the defaults score 0.7 lower. Weight averaging and self-training did not help.
segmenter:
  {recurring_pieces: true, optimiser: adam, learning_rate: 0.004, decay: 0.3, batch_size: 128, epochs: 12,
   dropout: 0.4, state_size: 256, bigram_size: 32, trigram_size: 32, min_count: 5}
notice: notice_cs.md
