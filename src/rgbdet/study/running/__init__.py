"""Planning and training the runs of a study, and testing their robustness."""
