"""The kinds of each call that a model makes, and the call of a module."""

from typing import Any

from sipblas._dropin.torch._kind import Kind
from sipblas._dropin.torch._layer_kind import LayerKind
from sipblas._models import CALLS, LAYOUTS, STACKS
from sipblas._models._model import LAYER

# Only the trial can tell these apart: in Boltz not even an attribute does.
_SETTINGS = {
    "TriangleMultiplication": [{"direction": "outgoing"}, {"direction": "incoming"}],
    "TriangleAttention": [{"node": "starting"}, {"node": "ending"}],
}

# The kinds of one call differ only in their endings and settings, and are tried in turn.
KINDS = {
    name: [
        (LayerKind if LAYOUTS[call.layout].block == LAYER else Kind)(
            name, ending, usual | dict(own)
        )
        for ending in call.endings
        for own in call.settings
        for usual in _SETTINGS.get(LAYOUTS[call.layout].block, [{}])
    ]
    for name, call in CALLS.items()
}


def name_of(module: Any) -> str | None:
    """The first call, or else the first stack, whose children the module has."""
    if hasattr(type(module), "_sipblas"):
        return str(module._sipblas[1])
    if not module._modules:
        return None
    for name, (kind, *_) in KINDS.items():
        has_children = all(owner(module, path) is not None for path in kind.keys)
        if has_children and (kind.call.claims is None or kind.call.claims(module)):
            return name
    for name, stack in STACKS.items():
        has_children = all(owner(module, f"{path}.") is not None for path in stack.children.split())
        if has_children and all(hasattr(type(module), loop) for loop in stack.loops):
            return name
    return None


def owner(module: Any, path: str) -> Any:
    """The descendant that would hold that parameter, or None."""
    for child in path.split(".")[:-1]:
        module = module._modules.get(child)
        if module is None:
            return None
    return module
