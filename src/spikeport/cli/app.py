"""The `spikeport` program: its commands, and how they end."""

import gc
import io
import signal
import sys
import warnings
from collections.abc import Iterable, Sequence
from functools import cache, partial

import typer

from spikeport.cli.arguments import callback
from spikeport.cli.commands import COMMANDS, GROUPS
from spikeport.cli.console import ConsoleReporter, complain
from spikeport.core.errors import SpikeportError, SpikeportWarning, naming_flags
from spikeport.core.progress import reporting
from spikeport.core.threads import let_idle_threads_sleep


def build_app(names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

    @app.callback()
    def root() -> None:
        """Deploy event-camera models to Loihi and Speck. Start with: spikeport demo"""

    groups = {"": app}
    for name in names:
        group, _, word = name.rpartition(" ")
        if group not in groups:
            groups[group] = typer.Typer()
            app.add_typer(groups[group], name=group, help=GROUPS[group])
        example = f"Example: spikeport {name} {COMMANDS[name].example}".strip()
        groups[group].command(word, epilog=example)(callback(COMMANDS[name]))
    return app


def invoke(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    # Loading the named command alone keeps start-up short.
    app = build_app([name for name in COMMANDS if name.split()[:1] == list(arguments[:1])] or COMMANDS)
    with naming_flags(), warnings.catch_warnings(), reporting(ConsoleReporter()):
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", SpikeportWarning)
        # A file that is read in several passes raises its notice in each.
        once = cache(partial(complain, "warning"))
        warnings.showwarning = lambda message, *rest, **keywords: once(str(message))
        try:
            return app(list(arguments) or ["--help"], prog_name="spikeport", standalone_mode=False) or 0
        except SpikeportError as error:
            complain("error", error)
        except OSError as error:
            complain("error", f"{error.filename}: {error.strerror or error}" if error.filename else error)
        except MemoryError:
            complain("error", "out of memory; use --crop, --downsample or --duration to make the job smaller")
        except typer.TyperException as error:
            complain("error", f"{error.format_message()} See --help.")
        except (KeyboardInterrupt, typer.Abort):
            return 130
    return 2


def main() -> None:
    let_idle_threads_sleep()
    # A scheduler's SIGTERM then cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A class's name may hold letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Importing makes many objects and no garbage, and by default Python would search them over and over.
    gc.set_threshold(50_000)
    code = invoke(sys.argv[1:])
    # Python would search all that was imported for garbage as it exits, which takes a sixth of a short command.
    # But torch may load Triton, which reports whatever is left uncollected as a leak.
    if "torch" not in sys.modules:
        gc.freeze()
    sys.exit(code)
