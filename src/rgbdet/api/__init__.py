"""The verbs, the same in Python and in the shell. Options are keywords: see `rgbdet.config.options`."""
