"""Errors, the version, and imports that are optional or deferred."""
