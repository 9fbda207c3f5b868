"""SubJudge: a personal scorer read from digit probabilities in one pass."""
