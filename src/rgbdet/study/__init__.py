"""Comparing arms with and without depth. `api.comparing` calls the steps in their order."""
