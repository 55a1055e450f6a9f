"""Parsers for numbers, dates and text, and type inference."""
