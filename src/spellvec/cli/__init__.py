"""The command-line interface: argument parsing, calls to the public API, and output formatting."""
