"""Tokenization, corpus reading, vocabularies, phrases and character n-grams."""
