"""The self-contained HTML report on one or more models."""
