"""The verbs, the same in Python and in the shell. Their keywords are in `config.options`."""
