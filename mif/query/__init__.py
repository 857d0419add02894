"""Read-only queries on a bundle: `ls` and `links`."""
