"""Time every feature, in Python and on the command line, against its fastest peer.

    python benchmarks/speed CORPUS --work DIR [--rows PATTERN] [--sizes small large whole]

CORPUS is English text of two million words or more. rows.toml lists the jobs, and inputs.py their
sizes. Each measurement runs in a new process. The table is printed in Markdown, and every peer's
figures go to standard error.
"""

import compileall
import functools
import glob
import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))

from measure import create_parser, measure_process, print_table  # noqa: E402

import spellvec  # noqa: E402
from spellvec.cli.terminal import format_flag  # noqa: E402

MAX_RUNS = 3
TIME_BUDGET_SECONDS = 2.0
SCRIPT = """
import sys, time
sys.path.append({here!r})
globals().update({names!r})
def read_lines(path): return open(path, encoding="utf-8").read().split("\\n")[:-1]
def print_vectors(rows): __import__("numpy").savetxt(sys.stdout, rows, "%.8g")
{}
began = time.perf_counter()
{}
open(timing, "w").write(str(time.perf_counter() - began))
{}
"""


class BenchmarkRunner:
    """Runs scripts and commands on the inputs of one size.

    This process must use little memory, because a child's peak memory includes its parent's.
    """

    def __init__(self, corpus, size, work_directory, transformer):
        directory = work_directory / size
        if not (directory / "inputs.json").exists():
            measure_process([HERE / "inputs.py", corpus, size, directory])
        self.paths = json.loads((directory / "inputs.json").read_text("utf-8")) | {
            "out": str(directory / "out"),
            "timing": str(directory / "timing"),
            "transformer": transformer,
        }
        self.measure_script = functools.cache(self._measure_script)  # rows may repeat a peer

    def _measure_script(self, setup_code, timed_code, print_code="", *, scored):
        """Run the three pieces of code in one script; `work_seconds` times only the second."""
        code = SCRIPT.format(setup_code, timed_code, print_code, here=str(HERE), names=self.paths)
        return self._measure_fastest(["-c", code], scored)

    def measure_command(self, template, *, scored):
        """Run spellvec with the arguments in `template`, whose {fields} name input files."""
        fields = {k: shlex.join([v] if isinstance(v, str) else v) for k, v in self.paths.items()}
        if "{query_words}" in template:
            words = Path(self.paths["queries"]).read_text("utf-8").split()
            fields["query_words"] = shlex.join(words)
        arguments = shlex.split(template.format(**fields))
        return self._measure_fastest(["-m", "spellvec", *arguments], scored)

    def _measure_fastest(self, command, scored):
        """Return each figure's minimum over the runs and, if `scored`, the output's scores."""
        out, timing, runs = Path(self.paths["out"]), Path(self.paths["timing"]), []
        while len(runs) < MAX_RUNS and sum(run["seconds"] for run in runs) < TIME_BUDGET_SECONDS:
            for path in map(Path, glob.glob(glob.escape(str(out)) + "*")):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            runs.append(measure_process(command, out))
            if timing.exists():
                runs[-1]["work_seconds"] = float(timing.read_text())
                timing.unlink()
        best = {name: min(run[name] for run in runs) for name in runs[0]}
        return best | (evaluate_model(out) if scored else {})


def evaluate_model(path):
    """Return the similarity and TOEFL typo scores of the model at `path`, from a subprocess."""
    tasks = ["--task", "similarity", "--task", "typos"]
    command = [sys.executable, "-m", "spellvec", "evaluate", path, *tasks, "--json"]
    (scores,) = json.loads(subprocess.run(command, capture_output=True, check=True).stdout).values()
    return {name: scores[name]["score"] or 0 for name in ("similarity", "typos-toefl")}


def expand_train_entry(corpus, method, **options):
    """Return the `python` and `command` entries that a row's `train` entry stands for."""
    flags = (
        format_flag(name) + f" {value}" * (value is not True) for name, value in options.items()
    )
    return {
        "python": [
            "from spellvec import train",
            f"train({corpus}, {method!r}, output=out, quiet=True, **{options})",
        ],
        "command": f"train {method} {{{corpus}}} -o {{out}} --quiet {' '.join(flags)}",
    }


def measure_row(runner, row, size, excluded_peers):
    """Measure one row of rows.toml; return its table cells, and the raw figures of each tool."""
    row = row | (expand_train_entry(**row["train"]) if "train" in row else {})
    scored = row.get("scored", False) and size != "small"
    peers = {
        name: runner.measure_script(*code, scored=scored)
        for name, code in row.get("peers", {}).items()
        if name not in excluded_peers
    }
    results = {}
    if "python" in row and size != "whole":
        results["work_seconds"] = runner.measure_script(*row["python"], scored=False)
    if "command" in row:
        results["seconds"] = runner.measure_command(row["command"], scored=scored)
    cells, fastest = [], None
    for key in ("work_seconds", "seconds"):
        if key not in results:
            cells += ["", ""]
            continue
        fastest = min(peers, key=lambda name: peers[name][key], default=None)
        sides = [results[key], *([peers[fastest]] if peers else [])]
        ratio = sides[-1][key] / sides[0][key]
        speedup = format_number(ratio, 2) + "×"
        marked = f"**{speedup}**" if ratio < 1 else speedup
        times = " / ".join(format_number(side[key], 3) for side in sides)
        cells += [times, marked if peers else ""]
    memory = " / ".join(f"{side['peak_mb']:,}" for side in sides)
    return [fastest or "", *cells, memory], {"spellvec": sides[0], **peers}


def format_number(number, digits):
    """Format `number` with at least `digits` significant digits, and no exponent if large."""
    return f"{number:,.0f}" if number >= 10**digits else f"{number:#.{digits}g}".rstrip(".")


def main():
    parser = create_parser(__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="one directory per corpus")
    parser.add_argument("--rows", default="", help="regular expression for the row names")
    sizes = ["small", "large", "whole"]
    parser.add_argument("--sizes", nargs="+", choices=sizes, default=sizes[:2])
    parser.add_argument("--without", nargs="+", default=[], help="peers to skip")
    parser.add_argument("--transformer", default="google-bert/bert-base-uncased")
    args = parser.parse_args()
    compileall.compile_dir(Path(spellvec.__file__).parent, quiet=1)  # as pip install does
    rows = tomllib.loads((HERE / "rows.toml").read_text("utf-8"))
    runners = {
        size: BenchmarkRunner(args.corpus, size, args.work, args.transformer) for size in args.sizes
    }
    times, qualities = [], []
    for name, row in rows.items():
        for size, runner in runners.items():
            if re.search(args.rows, name) and size in row.get("sizes", sizes[:2]):
                cells, figures = measure_row(runner, row, size, args.without)
                print(name, size, *cells, json.dumps(figures), sep=" | ", file=sys.stderr)
                times.append([name, size, *cells])
                qualities += [[name, size, tool, *format_quality(f)] for tool, f in figures.items()]
    time_columns = ["Python, s", "Speed-up", "Command, s", "Speed-up"]
    print_table(["Job", "Input", "Peer", *time_columns, "Peak MB"], times)
    if qualities := [row for row in qualities if len(row) > 3]:
        measures = ["Seconds", "Similarity", "TOEFL typos", "Size, MB"]
        print_table(["Job", "Input", "Tool", *measures], qualities)


def format_quality(figures):
    """Return the cells of the quality table, or [] if the run was not scored."""
    if "similarity" not in figures:
        return []
    scores = (f"{figures[name]:.3f}" for name in ("similarity", "typos-toefl"))
    return [format_number(figures["seconds"], 3), *scores, f"{figures['size_mb']:,.0f}"]


main()
