"""Training, as plain functions."""
