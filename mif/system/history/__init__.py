"""Reads git history: which commits changed each file, and which of those changes revised a page.

`pages.load_history` is the entry point.
"""
