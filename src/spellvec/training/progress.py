"""Progress bars and log messages, on standard error."""

import contextlib
import datetime
import time
from collections.abc import Callable, Iterator

import rich.progress
from rich.console import Console

_LOG_INTERVAL_SECONDS = 30
_MIN_FORECAST_SECONDS = 5


class Progress:
    """Prints messages and progress bars, unless `quiet` is set."""

    def __init__(self, *, quiet: bool) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False)

    def log_message(self, message: str) -> None:
        """Print `message` as one unwrapped line."""
        self._console.print(message, soft_wrap=True)

    @contextlib.contextmanager
    def show_bar(
        self, name: str, steps: int | None = None, first_step: int = 0
    ) -> Iterator[Callable[..., None]]:
        """Show a live bar on a terminal, or else log a status line at intervals.

        Yields `advance(word_count, loss=None)`, to call after each step. If the total `steps` is
        known, the duration of those from `first_step` on is estimated once, after a few seconds.
        """
        console, is_live = self._console, self._console.is_terminal
        columns = ("{task.description}", rich.progress.BarColumn(20), "{task.fields[status]}")
        display = rich.progress.Progress(
            *columns, console=console, transient=True, disable=not is_live, refresh_per_second=4
        )
        task = display.add_task(name, total=steps, completed=first_step, status="")
        start_time = log_time = time.monotonic()
        step_count = total_words = 0
        status, warmup_seconds, has_forecast = "", 0.0, False

        def advance(word_count: int, loss: float | None = None) -> None:
            nonlocal step_count, total_words, log_time, status, warmup_seconds, has_forecast
            step_count += 1
            total_words += word_count
            seconds = max(time.monotonic() - start_time, 1e-6)
            loss_text = "" if loss is None else f", loss {loss:.4f}"
            line = status = f"{total_words / seconds:,.0f} words/s{loss_text}"
            if steps is not None:
                run_steps, fraction = steps - first_step, (first_step + step_count) / steps
                eta = seconds / step_count * (run_steps - step_count)
                line = f"{fraction:.0%}, {status}, {_format_duration(eta)} left"
                warmup_seconds = warmup_seconds or seconds  # the first step is not representative
                if not has_forecast and eta and seconds - warmup_seconds > _MIN_FORECAST_SECONDS:
                    has_forecast = True
                    step_seconds = (seconds - warmup_seconds) / (step_count - 1)
                    total = _format_duration(step_seconds * run_steps)
                    self.log_message(f"{name}: {run_steps:,} steps will take about {total}")
            display.update(task, advance=1, status=line)
            if not is_live and time.monotonic() - log_time > _LOG_INTERVAL_SECONDS:
                log_time = time.monotonic()
                self.log_message(f"{name}: {line}")

        with display if is_live else contextlib.nullcontext():
            yield advance
        if step_count:
            duration = _format_duration(time.monotonic() - start_time)
            self.log_message(f"{name}: done in {duration}, {status}")


def _format_duration(seconds: float) -> str:
    """Format `seconds` as H:MM:SS."""
    return str(datetime.timedelta(seconds=round(seconds)))
