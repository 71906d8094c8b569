"""Adapters for scikit-learn, spaCy and torch. Each module requires only its own library."""
