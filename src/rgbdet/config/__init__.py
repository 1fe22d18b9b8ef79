"""Every option, defined once for the shell, TOML and Python."""
