"""Computes strength and candidate status as pure functions. The caller supplies the time, and no file is read."""
