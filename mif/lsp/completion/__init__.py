"""Completion in the frontmatter and in the body. `provider.get_completions` is the entry point."""
