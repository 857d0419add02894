"""Freshness: whether a page is still likely to be correct. Implements `stale` and `calibrate`."""
