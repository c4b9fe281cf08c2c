"""Corpus jobs: plan shards, annotate and commit them on an executor, resume, and read completed output."""
