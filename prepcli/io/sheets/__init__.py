"""Reads one sheet of an Excel or OpenDocument workbook."""
