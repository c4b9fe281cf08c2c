"""The labeller, which predicts each token's part of speech and lemma edit rule."""
