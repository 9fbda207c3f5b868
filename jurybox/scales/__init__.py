"""From pairwise votes to a scale."""
