"""Evaluation on whole texts: text embeddings, classification and matching."""
