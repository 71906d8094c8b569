"""Inference with language models: contextual vectors, scoring and text generation."""
