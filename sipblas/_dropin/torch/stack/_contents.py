"""All that a call of a stack is given: its tensors, and the rest as a form that can be hashed."""

import dataclasses
import operator
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import cache, partial
from itertools import chain
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

import torch
from torch import nn

from sipblas._dropin.torch import _choice, _describe
from sipblas._dropin.torch._describe import BOOKKEEPING, PLAIN, Departure
from sipblas._dropin.torch._follow import place
from sipblas._dropin.torch._kinds import KINDS

_SEQUENCES, _MAPPINGS = (tuple, list, torch.Size), (dict, OrderedDict)
_HOLDERS = "_parameters", "_buffers"


class TensorForm(NamedTuple):
    number: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype
    # This is the number of the first tensor that lies in the same memory.
    memory: int
    is_parameter: bool
    requires_grad: bool
    attributes: Any


class BlockForm(NamedTuple):
    number: int
    parts: tuple[_describe.Part, ...]
    # These are the numbers of its weights.
    tensors: tuple[int, ...]


class Opaque:
    """This stands for an object that could change unseen. The code may only pass it on."""

    def __init__(self, name: str) -> None:
        object.__setattr__(self, "name", name)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        name = object.__getattribute__(self, "name")
        raise Departure(f"its code uses {name}, which sipblas cannot follow")

    __getattribute__ = __setattr__ = __call__ = __bool__ = __eq__ = __hash__ = _refuse
    __repr__ = __format__ = __len__ = __iter__ = __getitem__ = _refuse


class Forms:
    """Numbers the tensors of the values whose forms it is asked for."""

    def __init__(self, stand_in: type | None = None) -> None:
        self.tensors: list[Any] = []
        self.has_opaque = False
        self._forms: dict[int, TensorForm] = {}
        self._memories: dict[int, int] = {}
        self._stand_in = stand_in

    def continued(self) -> "Forms":
        forms = Forms()
        forms.tensors, forms._forms = list(self.tensors), dict(self._forms)
        forms._memories = dict(self._memories)
        return forms

    def of(self, name: str, value: Any) -> tuple[Any, ...]:
        cls = type(value)
        if cls in PLAIN or (cls is FunctionType and value.__closure__ is None):
            return None, cls, value
        if issubclass(cls, torch.Tensor):
            return self._tensor(name, value)
        if cls in _SEQUENCES:
            return cls, *[self.of(name, each) for each in value]
        if cls in _MAPPINGS and all(type(key) in PLAIN for key in value):
            return cls, *[(key, self.of(str(key), each)) for key, each in value.items()]
        if cls is partial:
            return cls, self.of(name, (value.func, value.args, value.keywords))
        if dataclasses.is_dataclass(cls) and hasattr(value, "__dict__"):
            return object, cls, self.of(name, vars(value))
        self.has_opaque = True
        return Opaque, name

    def _tensor(self, name: str, tensor: Any) -> TensorForm:
        if id(tensor) not in self._forms:
            if type(tensor) is not self._stand_in:
                _describe.check_tensor(name, tensor)
            number = len(self.tensors)
            memory = self._memories.setdefault(id(tensor.untyped_storage()), number)
            view = tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype
            self.tensors.append(tensor)
            flags = type(tensor) is nn.Parameter, tensor.requires_grad
            attributes = self.of(name, {} if self._stand_in else vars(tensor))
            self._forms[id(tensor)] = TensorForm(number, *view, memory, *flags, attributes)
        return self._forms[id(tensor)]


class Contents(Forms):
    """Those of a module. Raises Departure if something could act between its blocks."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.blocks: list[Any] = []
        # These have the path and class of the module and of its descendants, but for the blocks'.
        self.classes: list[tuple[str, type]] = []
        self._revise = cache(_describe.revision)
        self.form = self._module("", module)

    def _module(self, path: str, module: Any) -> Hashable:
        if path and (module._forward_hooks or module._forward_pre_hooks):
            raise Departure(f"{path} has a hook")
        own, name = getattr(type(module), "_sipblas", (type(module), None))
        if name in KINDS:
            return self._block(path, module, own, KINDS[name][0])
        if "forward" in vars(module) or _describe.own_class(type(module)) is not own:
            raise Departure(f"the code of {path or 'it'} is replaced")
        self.classes.append((path, own))
        prefix = path and f"{path}."
        children = [
            (key, None if child is None else self._module(prefix + key, child))
            for key, child in module._modules.items()
        ]
        held = {k: v for k, v in vars(module).items() if k not in BOOKKEEPING or k in _HOLDERS}
        return nn.Module, own, self._revise(own), self.of(path, held), tuple(children)

    def _block(self, path: str, module: Any, own: type, kind: Any) -> BlockForm:
        try:
            parts = _choice.described(module, own, kind, self._revise)
        except Departure as departure:
            raise Departure(f"in {path}, {departure}") from None
        first = len(self.tensors)
        self.tensors += [each for each in _choice.tensors_of(module, kind) if each is not None]
        self.blocks.append(module)
        return BlockForm(len(self.blocks) - 1, parts, tuple(range(first, len(self.tensors))))


class Glance:
    """Tells quickly whether a module still holds the objects that it held."""

    def __init__(self, module: Any, tensors: list[Any]) -> None:
        self._modules, self._tensors = list(module.modules()), tensors
        names = *_HOLDERS, "_modules", "_forward_hooks", "_forward_pre_hooks"
        self._dicts = [d for m in self._modules for d in (vars(m), *map(vars(m).get, names))]
        self._classes = set(map(type, self._modules))
        self._before = self._now()

    def changed(self) -> bool:
        (held, facts), (objects, found) = self._before, self._now()
        is_same = len(held) == len(objects) and all(map(operator.is_, held, objects))
        return not is_same or facts != found

    def _now(self) -> tuple[list[Any], list[Any]]:
        objects = [*map(type, self._modules), *chain.from_iterable(map(dict.values, self._dicts))]
        facts = [*map(place, self._tensors), *map(_describe.revision, self._classes)]
        return objects, [*facts, torch.is_grad_enabled()]


def rebuilt(form: Any, tensor: Callable[[TensorForm], Any], block: Any = None) -> Any:
    """The value that has that form. The functions make its tensors and its blocks."""
    if isinstance(form, TensorForm):
        return tensor(form)
    if isinstance(form, BlockForm):
        return block(form)
    again = partial(rebuilt, tensor=tensor, block=block)
    cls, *rest = form
    if cls in _SEQUENCES:
        return cls(map(again, rest))
    if cls in _MAPPINGS:
        return cls((key, again(each)) for key, each in rest)
    if cls is partial:
        function, args, keywords = again(*rest)
        return partial(function, *args, **keywords)
    if cls is object:
        made = object.__new__(rest[0])
        vars(made).update(again(rest[1]))
        return made
    if cls is nn.Module:
        own, _, held, children = rest
        made = blank(own, again(held))
        made._modules.update({key: each and again(each) for key, each in children})
        return made
    return Opaque(*rest) if cls is Opaque else rest[1]


def blank(cls: type, attributes: Any) -> Any:
    module: Any = object.__new__(cls)
    nn.Module.__init__(module)
    vars(module).update(attributes)
    return module
