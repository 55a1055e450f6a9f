"""Readers and writers of tables, and atomic outputs."""
