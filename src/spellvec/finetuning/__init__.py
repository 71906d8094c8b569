"""Supervised training of any model for classification, regression or tagging."""
