"""Reads the command line, and starts the program in this process."""

import argparse
import runpy
import sys
import sysconfig
from collections.abc import Callable
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path

from sipblas._machine._config import show_config
from sipblas._run import _frameworks
from sipblas._run._report import report_at_exit
from sipblas.acl import AclError, Device
from sipblas.acl._runtime import RUNTIME


def main() -> None:
    parser = argparse.ArgumentParser("sipblas", description="Alone, it prints the configuration.")
    about = "run a Python program as it is, with its protein models in sipblas"
    run = parser.add_subparsers(dest="command").add_parser(
        "run", help=about, description=about, usage="sipblas run [--quiet] [-m] PROGRAM [ARGS ...]"
    )
    run.add_argument(
        "--quiet", action="store_true", help="show no progress, and no summary at exit"
    )
    run.add_argument("-m", action="store_true", help="PROGRAM is a module, as with python -m")
    run.add_argument("program", metavar="PROGRAM", help="a command of this environment, or a file")

    # The parser never sees what follows the program's name, so it cannot take or drop any of it.
    words = sys.argv[1:]
    end = next((i + 1 for i, word in enumerate(words) if i and word[:1] != "-"), len(words))
    options = parser.parse_args(words[:end])
    if options.command is None:
        _show_configuration()
        return
    try:
        folder, start = _found(options.program, options.m)
    except LookupError as error:
        run.error(str(error))
    sys.argv = [options.program, *words[end:]]
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = str(folder)
    report_at_exit(options.quiet)
    _frameworks.accelerate_when_imported()
    start()


def _found(program: str, is_module: bool) -> tuple[Path, Callable[[], object]]:
    """The folder that Python would search first for this program, and what starts it."""
    if is_module:
        return Path.cwd(), partial(runpy.run_module, program, run_name="__main__", alter_sys=True)
    if scripts := list(entry_points(group="console_scripts", name=program)):
        return Path(sysconfig.get_path("scripts")), lambda: sys.exit(scripts[0].load()())
    if not Path(program).is_file():
        raise LookupError(f"{program!r} is neither a command of {sys.prefix} nor a file")
    return Path(program).resolve().parent, partial(runpy.run_path, program, run_name="__main__")


def _show_configuration() -> None:
    show_config()
    # Not part of show_config: this starts the vendor's runtime, after which a fork cannot use it.
    try:
        print(f"{'npu:':11}{RUNTIME.device_count()} x {Device(0).name}")
    except AclError as error:
        print(f"{'npu:':11}none, because {error}")
