"""Renders reports as text, JSON, CSV, SARIF, JUnit, Markdown and HTML. Text from a bundle is always escaped."""
