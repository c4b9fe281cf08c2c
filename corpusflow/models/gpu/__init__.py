"""What the GPU back ends of the tagger and the labeller share."""
