"""Ontologies: loading, inheritance, validation and RDF export."""
