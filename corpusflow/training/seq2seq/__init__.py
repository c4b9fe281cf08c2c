"""Train a variant of the encoder-decoder, and record its scores."""
