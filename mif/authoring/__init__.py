"""Creates and edits concepts and their relationships. A change that would add a lint error is rejected."""
