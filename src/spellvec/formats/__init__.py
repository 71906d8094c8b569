"""One module for each file format, with `sniff`, `read` or `write`. None imports torch."""
