"""The closeup detector: a dense head on frozen features, then a close-up of each candidate."""
