"""Distill a sentence encoder into a text network, which pools the word vectors of a text."""
