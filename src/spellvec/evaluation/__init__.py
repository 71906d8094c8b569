"""Evaluation of models: benchmark datasets, metrics and the HTML report."""
