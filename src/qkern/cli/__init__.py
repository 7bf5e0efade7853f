"""The `qkern` command. The library is imported only once a command runs, so help is instant."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from qkern._utils.remarks import spelling_settings
from qkern.cli import commands, comparing, devices
from qkern.cli.paths import check_paths
from qkern.cli.spelling import as_option
from qkern.cli.terminal import echo

# A shell's exit statuses: 128, plus the number of the signal.
_INTERRUPTED = 128 + 2
_BROKEN_PIPE = 128 + 13

app = App(
    name="qkern",
    help="Classify tables with quantum kernels, and find out whether they help.",
    version=lambda: version("qkern"),
    default_parameter=Parameter(negative=(), show_default=False),
    help_format="plaintext",
    exit_on_error=False,
    print_error=False,
)
_COMMANDS: tuple[Callable[..., None], ...] = (
    comparing.compare,
    commands.rehearse,
    commands.fit,
    commands.predict,
    commands.score,
    commands.kernel,
    commands.plan,
    devices.jobs,
    commands.reproduce,
)
for position, command in enumerate(_COMMANDS):
    app.command(command, sort_key=position)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Any failure is one message and a non-zero exit."""
    if arguments is None:
        # A third of a short run would go to searching the libraries' objects for garbage.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings(), spelling_settings(as_option):
            warnings.showwarning = lambda message, *_: echo(f"Warning: {message}", err=True)
            chosen, bound, _ = app.parse_args(arguments)
            check_paths(bound.arguments)
            chosen(*bound.args, **bound.kwargs)
            sys.stdout.flush()
    except KeyboardInterrupt:
        _stop("Interrupted.", _INTERRUPTED)
    except BrokenPipeError:  # as after `| head`; Python would complain again while closing
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_BROKEN_PIPE)
    except CycloptsError as error:
        _stop(f"Error: {error} See --help.", 2)
    except Exception as error:
        if os.environ.get("QKERN_DEBUG"):
            raise
        _stop(f"Error: {_explain(error)}", 1)


def _explain(error: Exception) -> str:
    """An exception as the one message that the user sees."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, ValueError | OSError | ImportError | RuntimeError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The memory ran out. Use fewer rows or columns, or a smaller --memory."
    return f"{type(error).__name__} ({error}). Set QKERN_DEBUG=1 to see where it arose."


def _stop(message: str, status: int) -> NoReturn:
    echo(message, err=True)
    sys.exit(status)
