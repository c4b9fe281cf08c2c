"""The `seq2seq` model kind: one encoder-decoder that lemmatises, segments, or does both."""
