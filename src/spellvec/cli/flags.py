"""Command-line options: those shared by several commands, and those generated from settings."""

import collections
import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from spellvec.cli.terminal import format_flag, replace_keywords_with_flags
from spellvec.core.options import Options, get_field_default, get_field_type
from spellvec.core.registry import DEVICES
from spellvec.core.settings.base_settings import RuntimeOptions

Decorator = Callable[[Any], Any]
model_argument = click.argument("source", metavar="MODEL")
file_argument = click.argument("file", default="-", type=Path)
corpus_argument = click.argument("corpus", nargs=-1, required=True, type=Path)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_OUTPUT_PARAMETERS = ("output", "dest", "save_targets", "review")
_PATH_METAVARS = ("FILE", "DIR", "MODEL", "PATH")
# Each library reads its variable on first use, which is after the options are parsed.
_THREAD_VARIABLES = (
    *("LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "RAYON_NUM_THREADS"),
)


class ValidatingCommand(click.Command):
    """A command that rejects repeated single-value options, and outputs that are also inputs."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Reject a repeated single-value option, of which click would keep only the last value."""
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for option, count in collections.Counter(occurrences).items():
            is_single = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
            if is_single and count > 1:
                message = f"{option.opts[-1]} takes one value, but was passed {count} times."
                raise click.UsageError(f"{message} Keep one.", ctx)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, unless an output file is one of its input files."""
        # Model directories are validated on saving, and a run may replace its initial model.
        for output in filter(None, map(ctx.params.get, _OUTPUT_PARAMETERS)):
            if os.path.isfile(output):
                from spellvec.tabular.writer import validate_output_is_not_input

                validate_output_is_not_input(Path(output), self._list_inputs(ctx))
        return super().invoke(ctx)

    def _list_inputs(self, ctx: click.Context) -> list[Any]:
        """Return the values of all parameters that may name an input file."""
        inputs: list[Any] = []
        for parameter in self.params:
            is_path = isinstance(parameter, click.Argument) or parameter.metavar in _PATH_METAVARS
            if is_path and parameter.name not in _OUTPUT_PARAMETERS:
                value = ctx.params[str(parameter.name)]
                inputs += value if isinstance(value, tuple) else [value]
        return inputs


def define_command(name: str | None = None, *, options: Sequence[type[Options]] = ()) -> Decorator:
    """Return a `click.command` decorator that adds --threads and the fields of `options`."""
    parameters = build_options(*options)
    if RuntimeOptions not in options:
        threads_option = click.Option(
            ["--threads"],
            type=click.IntRange(1),
            expose_value=False,
            callback=_limit_threads,
            help="Maximum number of CPU threads.  [default: all cores]",
        )
        parameters.append(threads_option)

    def create_command(function: Any) -> click.Command:
        command = click.command(name, cls=ValidatingCommand)(function)
        command.params += parameters
        return command

    return create_command


def _limit_threads(context: click.Context, option: click.Parameter, threads: int | None) -> None:
    """Limit every thread pool of this process to `threads` until the command ends."""
    if threads is None:
        return
    from spellvec.core.system import get_core_count

    previous_values = {name: os.environ[name] for name in _THREAD_VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
    get_core_count.cache_clear()

    @context.call_on_close
    def reset_limits() -> None:
        for name in _THREAD_VARIABLES:
            del os.environ[name]
        os.environ.update(previous_values)
        get_core_count.cache_clear()


def define_count(*names: str, default: int | None = None, help: str) -> Decorator:
    """Return the decorator of an option that takes a positive integer."""
    positive = click.IntRange(1)
    return click.option(*names, type=positive, default=default, show_default=True, help=help)


def define_choice(*names: str, choices: Sequence[str], help: str) -> Decorator:
    """Return the decorator of an option that takes one of `choices`, by default the first."""
    choice = click.Choice(choices)
    return click.option(*names, type=choice, default=choices[0], show_default=True, help=help)


def define_paths(name: str, help: str, metavar: str = "FILE") -> Decorator:
    """Return the decorator of a repeatable option that takes a path."""
    return click.option(name, multiple=True, metavar=metavar, help=help)


device_option = define_choice(
    "--device", choices=DEVICES, help="Device of a torch network; auto uses a GPU if there is one."
)


def add_table_output_options(function: Any) -> Any:
    """Add --output, --overwrite and --json to a command that writes a table."""
    for add_option in (
        click.option("--json", "as_json", is_flag=True, help="Print JSON Lines instead of CSV."),
        click.option("--overwrite", is_flag=True, help="Replace an existing output file."),
        click.option("-o", "--output", type=Path, help="Output file: .csv, .tsv, .jsonl or .xlsx."),
    ):
        function = add_option(function)
    return function


def validate_table_output(output_path: Path | None, *, overwrite: bool, as_json: bool) -> None:
    """Validate the values of `add_table_output_options`, before any slow work starts."""
    if output_path and as_json:
        raise click.UsageError("The extension of --output sets the format; omit --json.")
    if output_path:
        from spellvec.tabular.writer import validate_output_path

        validate_output_path(output_path, overwrite=overwrite)


def build_options(*option_classes: type[Options]) -> list[click.Parameter]:
    """Build one click option for each dataclass field of `option_classes`."""
    return [_build_option(field) for cls in option_classes for field in dataclasses.fields(cls)]


def _build_option(field: dataclasses.Field[Any]) -> click.Option:
    """Build the click option for `field`, from its type, default and metadata."""
    field_type, flag = get_field_type(field), format_flag(field.name)
    attributes = {
        "default": get_field_default(field),
        "help": replace_keywords_with_flags(field.metadata["help"]),
        "show_default": bool(get_field_default(field)),
        "metavar": "PATH" if field.metadata.get("is_path") else None,
    }
    if field_type is bool:
        declaration = flag if field.default is False else f"{flag}/--no-{flag[2:]}"
        return click.Option([declaration], is_flag=True, **attributes)
    aliases = ["--column"] if field.name == "text" else []
    option_type = click.Choice(field_type) if isinstance(field_type, tuple) else field_type
    return click.Option([field.name, *aliases, flag], type=option_type, **attributes)
