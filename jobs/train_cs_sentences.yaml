# Czech morphemes, from both the words and the sentences of SIGMORPHON 2022.
kind: train
data:
  train: [../data/morph-cs-sig22-word/train.seg.xz, ../data/morph-cs-sig22-sentence/train.seg.xz]
  dev: ../data/morph-cs-sig22-sentence/dev.seg.xz
output: {path: ../models/cs-sentences}
# As for `cs`, in smaller batches.
segmenter:
  {recurring_pieces: true, optimiser: adam, learning_rate: 0.004, decay: 0.3, batch_size: 64, epochs: 10,
   dropout: 0.4, state_size: 256, bigram_size: 32, trigram_size: 32, min_count: 5}
