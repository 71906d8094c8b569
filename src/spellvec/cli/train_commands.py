"""The training commands: `train METHOD` for each registered method, distill and finetune."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import spellvec
from spellvec.cli import flags
from spellvec.cli.terminal import replace_keywords_with_flags
from spellvec.core.registry import METHODS, get_module_extra, translate_import_errors
from spellvec.core.settings.base_settings import CorpusReaderOptions, RuntimeOptions
from spellvec.core.settings.encoder_settings import EncoderSettings
from spellvec.core.settings.finetune_settings import FinetuneSettings

_CORPUS_HELP = "CORPUS is text files or tables (compressed or not), directories, or - for stdin."
_OUTPUT_HELP = "Output model directory."
_TRAIN_PARAMETERS = (
    click.Argument(["corpus"], nargs=-1, required=True, type=Path),
    click.Option(["-o", "--output"], required=True, metavar="DIR", help=_OUTPUT_HELP),
    click.Option(["--config"], metavar="FILE", help="Use the settings of a saved config.json."),
)


class _MethodGroup(click.Group):
    """The `train` group, with one subcommand for each training method."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Take the method from the --config file if `args` does not start with one."""
        tokens = [part for argument in args for part in argument.split("=", 1)]
        if "--config" in tokens[:-1] and args[0] not in METHODS:
            from spellvec.training.saved_settings import read_saved_settings

            args = [read_saved_settings(tokens[tokens.index("--config") + 1], None)[0], *args]
        return super().parse_args(ctx, args)


@click.group(cls=_MethodGroup)
def train() -> None:
    """Train word vectors or a language model on text."""


def _run_training(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call `function` with the `options` that the user passed; on an interrupt, exit with 130.

    Defaults are omitted, so that they do not override those of a saved run or an initial model.
    """
    get_source = click.get_current_context().get_parameter_source
    options = {k: v for k, v in options.items() if get_source(k) != click.ParameterSource.DEFAULT}
    try:
        return function(*arguments, **options)
    except KeyboardInterrupt as interrupt:
        fallback = "Stopped. Repeat the command with --resume to continue from the last checkpoint."
        click.echo(replace_keywords_with_flags(interrupt) or fallback, err=True)
        sys.exit(130)


def _train_method(method: str, corpus: tuple[Path, ...], **options: Any) -> None:
    """Run `spellvec train METHOD`."""
    with translate_import_errors(get_module_extra(METHODS[method].trainer)):
        _run_training(spellvec.train, corpus, method, **options)


for name, method in METHODS.items():
    train.add_command(
        flags.ValidatingCommand(
            name,
            callback=functools.partial(_train_method, name),
            params=[*_TRAIN_PARAMETERS, *flags.build_options(*method.option_groups)],
            help=f"{method.summary}\n\n{_CORPUS_HELP}",
            short_help=method.summary,
        )
    )


@flags.define_command(options=[EncoderSettings, CorpusReaderOptions, RuntimeOptions])
@click.option("-o", "--output", metavar="DIR", help=_OUTPUT_HELP)
@click.argument("teachers", nargs=-1, required=True)
@click.option(
    "--words",
    multiple=True,
    type=Path,
    metavar="PATH",
    help="Corpus or word list.  [default: the teacher's vocabulary]",
)
@click.option(
    "--texts", multiple=True, type=Path, metavar="PATH", help="Corpus to fit a text network on."
)
@click.option("--init", metavar="MODEL", help="Model to add the network to.  [default: en]")
@click.option("--limit", type=int, help="Maximum number of words, or of passages of --texts.")
@click.option("--save-targets", metavar="FILE", help="Save int8 targets; without -o, do only that.")
def distill(teachers: tuple[str, ...], **options: Any) -> None:
    """Fit a character encoder to existing vectors, or with --texts a text network.

    TEACHERS are models, vector files, spaCy packages or hub ids. A single static teacher keeps
    its vector space, case and scale; other teachers are merged.
    """
    if not (options["output"] or options["save_targets"]):
        raise click.UsageError(
            "No output is set. Pass -o DIR for the model, or --save-targets FILE."
        )
    function = functools.partial(spellvec.distill, targets_only=not options["output"])
    _run_training(function, teachers, **options)


@flags.define_command(options=[FinetuneSettings, RuntimeOptions])
@click.option("-o", "--output", required=True, metavar="DIR", help=_OUTPUT_HELP)
@click.argument("model")
@click.argument("train_file", type=Path)
def finetune(model: str, train_file: Path, **options: Any) -> None:
    """Fine-tune MODEL on labeled data, and print its scores on held-out rows.

    TRAIN_FILE is a table (CSV, TSV, a workbook, JSON Lines or Parquet) with named columns; or
    lines in fastText's __label__ format. The worst classes, the most frequent confusions and the
    accuracy at several thresholds go to standard error.
    """
    predictor = _run_training(spellvec.finetune, model, train_file, **options)
    for measure, score in predictor.provenance.report.get("held_out", {}).items():
        click.echo(f"{measure}\t{score}")
