"""Reads bundles: file trees with overlays, root discovery, the cached scan, and the reference index."""
