"""Corpus analysis: spelling variants, word sense induction and semantic change."""
