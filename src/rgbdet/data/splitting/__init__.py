"""Train and test splits, and the near duplicates that must not cross them."""
