"""Start, attach to, inspect and submit jobs to Ray clusters."""
