"""The `mif` command line: parses options, calls the public API, prints the report and returns an exit code."""

from mif.cli.app import invoke, main, run

__all__ = ["invoke", "main", "run"]
