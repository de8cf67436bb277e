"""Reads the command line, and starts the program in this process."""

import argparse
import sys
from functools import partial

from sipblas._machine._config import show_config
from sipblas._run import _frameworks
from sipblas._run._mpi import on_rank_0
from sipblas._run._report import report_at_exit
from sipblas._run._start import prepare
from sipblas.acl import AclError, Device
from sipblas.acl._runtime import RUNTIME


def main() -> None:
    parser = argparse.ArgumentParser("sipblas", description="Alone, it prints the configuration.")
    about = "run a Python program as it is, with all that sipblas can take running here"
    run = parser.add_subparsers(dest="command").add_parser(
        "run", help=about, description=about, usage="sipblas run [OPTIONS] PROGRAM [ARGS ...]"
    )
    run.add_argument(
        "--quiet", action="store_true", help="show no progress, and no summary at exit"
    )
    run.add_argument("--mpi", action="store_true", help="under mpiexec, shard the model's stacks")
    run.add_argument("-m", action="store_true", help="PROGRAM is a module, as with python -m")
    run.add_argument("program", metavar="PROGRAM", help="a command of this environment, or a file")

    # The parser never sees what follows the program's name, so it cannot take or drop any of it.
    words = sys.argv[1:]
    end = next((i + 1 for i, word in enumerate(words) if i and word[:1] != "-"), len(words))
    options = parser.parse_args(words[:end])
    if options.command is None:
        _show_configuration()
    elif options.mpi:
        on_rank_0(partial(_start, run, options, words[end:]))
    else:
        _start(run, options, words[end:])


def _start(run: argparse.ArgumentParser, options: argparse.Namespace, arguments: list[str]) -> None:
    report_at_exit(options.quiet)
    _frameworks.accelerate_when_imported()
    try:
        code, module = prepare(options.program, options.m, arguments)
    except (LookupError, ModuleNotFoundError) as error:
        run.error(str(error))
    exec(code, vars(module))


def _show_configuration() -> None:
    show_config()
    # Not part of show_config: this starts the vendor's runtime, after which a fork cannot use it.
    try:
        print(f"{'npu:':11}{RUNTIME.device_count()} x {Device(0).name}")
    except AclError as error:
        print(f"{'npu:':11}none, because {error}")
