"""The `poolbench` command, and its exit statuses."""

import atexit
import copy
import errno
import gc
import io
import os
import shlex
import sys
import traceback
from contextlib import redirect_stdout
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer
from typer.core import TyperCommand

import poolbench
from poolbench.config import packaged_configs
from poolbench.errors import InputError, RunError
from poolbench.executors.forks import CAN_FORK, SERVER, STDERR
from poolbench.machine import importing_quickly

from . import compare, evaluate, export, profile, train
from .output import say, show

REGRESSION, BAD_INPUT, FAILED, INTERRUPTED = 1, 2, 3, 130

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # its tables break words on a narrow terminal
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=f"Packaged configs: {', '.join(packaged_configs())}. Start with: poolbench compare",
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"poolbench {poolbench.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Is this pooling layer better than max pooling, and what does it cost?"""


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse two values for one option, of which the parser would drop the first."""
        collecting = copy.copy(self)
        collecting.params = [copy.copy(parameter) for parameter in self.params]
        single = [p for p in collecting.params if p.opts[0].startswith("-") and not p.multiple]
        for option in single:
            option.multiple = True
        given = collecting.make_parser(ctx).parse_args(list(args))[0]
        for option in single:
            if len(values := dict.fromkeys(given.get(option.name or "") or [])) > 1:
                ctx.fail(f"{option.opts[0]} takes one value, and is given {' and '.join(values)}.")
        return super().parse_args(ctx, args)


def _add(name: str, help: str, parameters: list[Parameter]) -> None:
    """A subcommand makes the Python call of its name, with the options that were given."""

    def run(as_json: bool, **options: Any) -> None:
        given = {keyword: value for keyword, value in options.items() if value not in (None, [])}
        try:
            status = _run(name, given, as_json)
        except InputError as error:
            say(f"Error: {error}")
            status = BAD_INPUT
        except (RunError, OSError) as error:
            full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
            advice = ". Make room, and repeat the command." if full else ""
            say(f"Error: {error}{advice}")
            status = FAILED
        except MemoryError:
            say("Error: out of memory. Use smaller images, batches or shapes.")
            status = FAILED
        except KeyboardInterrupt:
            say("Interrupted. Repeat the command to go on from here.")
            status = INTERRUPTED
        except Exception:  # Python's own status would be 1, which means a regression
            traceback.print_exc()
            status = FAILED
        raise typer.Exit(status)

    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    app.command(name, cls=_Command, help=help)(run)


def _run(name: str, options: dict[str, Any], as_json: bool) -> int:
    # A new output folder has no runs to reuse, so the workers' imports can overlap with ours.
    is_new = not Path(options.get("out", "results")).exists() and not options.get("dry_run")
    if name == "compare" and is_new and CAN_FORK and "torch" not in sys.modules:
        SERVER.start()
    with importing_quickly():
        from poolbench.api.command import COMMAND

    token = COMMAND.set(shlex.join(["poolbench", *sys.argv[1:]]))
    try:
        with redirect_stdout(sys.stderr):  # whatever plugins print, stdout is for the result
            result = getattr(poolbench, name)(**options)
    except RunError as error:
        if error.result:
            show(error.result, as_json)
        raise
    finally:
        COMMAND.reset(token)
    show(result, as_json)
    if not (gate := getattr(result, "gate", None)) or gate.passed:
        return 0
    if getattr(gate, "too_noisy", False):
        raise RunError("this machine is too noisy to judge. Repeat the command on a quieter one.")
    return REGRESSION


for _command in (train, evaluate, profile, compare, export):
    _add(_command.__name__.rpartition(".")[2], _command.HELP, _command.PARAMETERS)


class _ClosablePipe(io.FileIO):
    """When the reader is gone, as after `| head`, the command still ends with its own status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _surviving_a_closed_pipe(stream: TextIO | None) -> TextIO:
    if stream is None:  # it was closed before the command began
        return io.StringIO()
    raw = stream.buffer if stream.isatty() else _ClosablePipe(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(
        raw, stream.encoding, "backslashreplace", write_through=True, line_buffering=True
    )


def _exit_quickly() -> None:
    """Python would spend a second on its last collection. Triton calls what that leaves a leak."""
    gc.freeze()
    os.dup2(os.open(os.devnull, os.O_WRONLY), STDERR)


def main() -> None:
    sys.stdout, sys.stderr = map(_surviving_a_closed_pipe, (sys.stdout, sys.stderr))
    atexit.register(_exit_quickly)
    app(prog_name="poolbench")
