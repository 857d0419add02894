"""Implements the MIF specification: the JSON-LD projection, schemas, ontologies and conformance levels."""
