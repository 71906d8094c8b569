"""Utilities of the benchmarks: argument parsing, output, and measurement of subprocesses."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def print_row(row, **figures):
    """Print one JSON line with the name `row` and the `figures`, rounded to 4 decimals."""
    rounded = {key: round(x, 4) if isinstance(x, float) else x for key, x in figures.items()}
    print(json.dumps({"row": row, **rounded}), flush=True)


def print_table(header, rows):
    """Print a Markdown table of string cells."""
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|", flush=True)
    print()


def create_parser(description):
    """Return an argument parser that keeps the line breaks of `description`."""
    formatter = argparse.RawDescriptionHelpFormatter
    return argparse.ArgumentParser(description=description, formatter_class=formatter)


def run_benchmarks(description, benchmarks, **option_help):
    """Run the benchmarks that the command line names.

    Args:
        description: The text of --help.
        benchmarks: Maps each name to a function that takes the parsed arguments.
        **option_help: The help text of each string option.
    """
    parser = create_parser(description)
    parser.add_argument("rows", nargs="+", choices=benchmarks)
    for name, help in option_help.items():
        parser.add_argument(f"--{name}", help=help)
    args = parser.parse_args()
    for name in args.rows:
        benchmarks[name](args)


def call_in_subprocess(function, *arguments):
    """Return `function(*arguments)`, computed in a newly spawned interpreter."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def get_peak_memory_bytes():
    """Return the peak resident set size of this process."""
    import resource  # unavailable on Windows

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure_process(command: list[str | Path], output_path: Path | None = None) -> dict[str, float]:
    """Run `python *command`; return its wall time, peak memory and the size of `output_path`."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        argv = [sys.executable, *command]
        process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            log.seek(0)
            sys.exit(f"failed: {command}\n{log.read().decode(errors='replace')}")
    paths = [output_path, *output_path.rglob("*")] if output_path else []
    return {
        "seconds": round(seconds, 3),
        "peak_mb": round(usage.ru_maxrss * 1024 / 1e6),
        "size_mb": round(sum(path.stat().st_size for path in paths if path.is_file()) / 1e6, 1),
    }
