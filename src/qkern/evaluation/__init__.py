"""Scoring models on rows that they have not seen: splits, metrics and intervals."""
