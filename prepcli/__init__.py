"""Prepare tables for machine learning: split, fit on train alone, apply anywhere."""

__version__ = "0.1.0"
