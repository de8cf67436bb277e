"""Starts a program in this process, as Python itself would have.

`runpy` would put the old `__main__` back when the program's last line has run, while its threads
and its handlers at exit still need their own.
"""

import builtins
import os
import shutil
import sys
import sysconfig
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any


def prepare(program: str, is_module: bool, arguments: list[str]) -> tuple[CodeType, ModuleType]:
    """Set `sys.argv`, `sys.path` and `__main__`, and return the code with that module."""
    main = ModuleType("__main__")
    if is_module:
        _search_first(Path.cwd())
        spec = _module(program)
        name, loader, path = spec.name, spec.loader, spec.origin
        main.__spec__, main.__package__, sys.argv = spec, spec.parent, [path, *arguments]
    else:
        sys.argv = [_file(program), *arguments]
        name, path = "__main__", os.path.abspath(sys.argv[0])
        _search_first(Path(path).resolve().parent)
        loader = SourceFileLoader(name, path)
    vars(main).update(__file__=path, __loader__=loader, __builtins__=builtins)
    sys.modules["__main__"] = main
    # Unlike `get_code`, this leaves no bytecode beside a script.
    return loader.get_code(name) if is_module else loader.source_to_code(
        loader.get_data(path), path
    ), main


def _search_first(folder: Path) -> None:
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = str(folder)


def _module(name: str) -> Any:
    spec = find_spec(name)
    if spec is None:
        raise LookupError(f"there is no module {name!r} in {sys.prefix}")
    return spec if spec.submodule_search_locations is None else _module(f"{name}.__main__")


def _file(program: str) -> str:
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    command = (
        None
        if program.endswith(".py") and Path(program).is_file()
        else shutil.which(program, path=folders)
    )
    if command is None and not Path(program).is_file():
        raise LookupError(f"{program!r} is neither a command of {sys.prefix} nor a file")
    if command is not None:
        with open(command, "rb") as file:
            start = file.read(1024)
        if not (start.startswith(b"#!") and b"python" in start):
            raise LookupError(f"{command} is not written in Python: name the script or its command")
    return command or program
