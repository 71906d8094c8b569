"""Spelling correction in NumPy: the edit model, candidate generation and variant detection."""
