"""Writes to bundles: atomic replacement, group commits, transactions, staging directories and the archive."""
