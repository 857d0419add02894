"""Full-text search over concepts. Every module can be imported without tantivy; see `backend`."""
