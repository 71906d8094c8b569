"""Inference with a character model: stored embeddings, encoder, resolver and text network."""
