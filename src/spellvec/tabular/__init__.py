"""Tabular data: the reader, header detection, writer and data-frame adapter of all commands."""
