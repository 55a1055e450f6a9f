"""Columns, schemas, value parsers and errors: what every other package builds on."""
