"""File input and output: streams, atomic writes, checksums, tensor files and signal handling."""
