"""Text as flat arrays: grapheme clusters, the boundary mask, tokens and sentences."""
