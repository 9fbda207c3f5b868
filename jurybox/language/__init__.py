"""Running a causal language model, for local judges and the scorer alike."""
