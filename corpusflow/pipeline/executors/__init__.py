"""Executors, which schedule the shards of a job on workers."""
