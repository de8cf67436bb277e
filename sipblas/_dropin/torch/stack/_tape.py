"""Records the steps of a stack's code, on tensors that have shapes and types but no values."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from sipblas._dropin.torch import _operator, _private
from sipblas._dropin.torch._describe import FLOATS, Departure
from sipblas._dropin.torch._state import unwatched
from sipblas._dropin.torch._steps import RATIONAL
from sipblas._dropin.torch._tuning import WIDE_LAYER
from sipblas._dropin.torch.stack._contents import TensorForm, rebuilt
from sipblas._dropin.torch.stack._program import Slot, Step, View, mapped


class Tape(_private.TorchDispatchMode):  # type: ignore[misc]
    """PyTorch's operations come by themselves. The blocks' kinds add their own steps."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []
        # The call's tensors and the blocks that are packed from them fill these slots.
        self.inputs: dict[Slot, int] = {}
        self.blocks: dict[Slot, tuple[str, tuple[int, ...], bool]] = {}
        # A stack sets this to the numbers of the weights of the block at hand.
        self.weights: tuple[int, ...] = ()
        # Each tensor and storage is kept, so that no other can get its id.
        self._slots: dict[int, tuple[Slot, Any]] = {}
        self._memories: dict[int, tuple[object, Any]] = {}
        self._guards: dict[Any, tuple[Slot, Any]] = {}
        self._given: dict[int, Any] = {}
        self._is_paused = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """A trace is never compiled, and shielding it would load the compiler."""
        return False

    def given(self, form: TensorForm) -> Any:
        """The stand-in for one of the call's tensors."""
        if form.number not in self._given:
            reach = sum((n - 1) * step for n, step in zip(form.shape, form.strides, strict=True))
            memory = torch.empty(form.offset + max(reach, 0) + 1, dtype=form.dtype)
            tensor = memory.as_strided(*form[1:4]).detach().requires_grad_(form.requires_grad)
            if form.is_parameter:
                tensor = torch.nn.Parameter(tensor, form.requires_grad)
            vars(tensor).update(rebuilt(form.attributes, self.given))
            self._given[form.number] = tensor
            self._memories[id(memory.untyped_storage())] = form.memory, memory.untyped_storage()
            self.inputs[self._new(tensor)] = form.number
        return self._given[form.number]

    def slot(self, tensor: Any) -> Slot:
        if id(tensor) not in self._slots:
            raise Departure("its code reads a tensor that is neither an argument nor a weight")
        return self._slots[id(tensor)][0]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._is_paused or func.namespace == "prim":
            return func(*args, **kwargs)
        with unwatched():
            if func is torch.ops.aten.lift_fresh.default:
                result = func(*args)
                self._add(args[0].clone, (), {}, [result])
                return result
            result = func(*args, **kwargs)
            if func is torch.ops.aten.detach.default:
                self._slots[id(result)] = self.slot(args[0]), result
                return result
            results = list(result) if isinstance(result, tuple | list) else [result]
            if func.namespace != "aten" or not any(map(torch.is_tensor, results)):
                raise Departure(f"its code calls {func}, which sipblas cannot repeat")
            if any(isinstance(each, torch.Generator) for each in (*args, *kwargs.values())):
                raise Departure("its code has a random generator of its own")
            role = "random" if torch.Tag.nondeterministic_seeded in func.tags else ""
            self._add(func, args, kwargs, results, _private.written(func, args, kwargs), role)
        return result

    def block(self, description: str, _: Sequence[Any], bfloat16: bool) -> Slot:
        self.blocks[slot := Slot(object())] = description, self.weights, bfloat16
        return slot

    def call(self, function: Any, *args: Any, like: Any = None, writes: Any = None) -> Any:
        """`like` has the shape and type of a result that is a tensor."""
        result = Slot(object()) if like is None else self._empty(*like)
        self._add(function, args, {}, [result], [writes])
        return result

    def guard(self, function: Callable[..., Any], *args: Any) -> Slot:
        """It may raise Departure, so it runs before any step that has an effect."""
        # Most blocks have the same mask.
        if (key := (function, *map(id, _private.tree_leaves(args)))) not in self._guards:
            self._guards[key] = Slot(object()), args
            self._add(function, args, {}, self._guards[key][:1], role="guard")
        return self._guards[key][0]

    def copy(self, tensor: Any, dtype: torch.dtype) -> Any:
        return self.call(_operator.copied, tensor, dtype, like=(tensor.shape, dtype))

    def update(
        self, description: str, weights: Any, x: Any, mask: Any, pair: Any, shape: Any, dtype: Any
    ) -> Any:
        autocast = torch.is_autocast_enabled("cpu")
        bfloat16 = _operator.rounding(x.dtype, dtype, autocast) == torch.bfloat16
        operands = self.block(description, weights, bfloat16), x, mask, pair
        return self.call(_operator.update, *operands, dtype, autocast, like=(shape, dtype))

    def rational(self, function: Callable[[Any], Any], tensors: list[Any]) -> list[Any]:
        """Call a function that must have no threshold, so that random values vouch for it."""
        first = len(self.steps)
        with self.watched():
            results = [function(each) for each in tensors]
        for step in self.steps[first:]:
            if (name := step.function.__name__.partition(".")[0]) not in RATIONAL:
                raise Departure(f"the function that gathers its keys computes {name}")
        return results

    @contextmanager
    def in_block(self, weights: tuple[int, ...]) -> Iterator[None]:
        with unwatched() as self.watched:
            self.weights = weights
            yield

    def _empty(self, shape: Sequence[int], dtype: torch.dtype) -> Any:
        self._is_paused = True
        try:
            return torch.empty(shape, dtype=dtype)
        finally:
            self._is_paused = False

    def _add(
        self, function: Any, args: Any, kwargs: Any, results: Any, writes: Any = (), role: str = ""
    ) -> None:
        args, kwargs, writes = mapped(self.slot, (tuple(args), kwargs, writes), torch.Tensor)
        written = [each.memory for each in _private.tree_leaves(writes) if each is not None]
        made = [self._new(each) if torch.is_tensor(each) else each for each in results]
        self.steps.append(Step(function, args, kwargs, tuple(made), tuple(written), role))

    def _new(self, tensor: Any) -> Slot:
        storage = tensor.untyped_storage()
        memory, _ = self._memories.setdefault(id(storage), (object(), storage))
        view = View(tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype)
        self._slots[id(tensor)] = (slot := Slot(memory, view)), tensor
        return slot


class Functions(TorchFunctionMode):
    """Records those calls whole of which the operations below them would show too little."""

    def __init__(self, tape: Tape, parameters: set[int]) -> None:
        super().__init__()
        self._tape, self._parameters = tape, parameters

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") == "__set__":
            raise Departure(f"its code sets the {func.__self__.__name__} of a tensor")
        result = func(*args, **kwargs or {})
        if func is functional.one_hot:
            # Without values, PyTorch leaves out its check that each one names a class.
            like = result.shape, result.dtype
            tensor = args[0] if args else kwargs["input"]
            return self._tape.call(func, tensor, result.shape[-1], like=like)
        return self._linear(result, args) if func is functional.linear and not kwargs else result

    def _linear(self, result: Any, args: Any) -> Any:
        """A wide layer becomes a block, and nothing then reads PyTorch's own `result`."""
        x, *weights = [each for each in args if each is not None]
        tape, matrix = self._tape, weights[0]
        numbers = tuple(tape.inputs.get(tape.slot(each), -1) for each in weights)
        shapes = [matrix.shape, matrix.shape[:1]][: len(weights)]
        is_layer = matrix.dim() == 2 and [each.shape for each in weights] == shapes
        is_wide = matrix.numel() >= WIDE_LAYER and self._parameters.issuperset(numbers)
        if not (
            is_layer
            and is_wide
            and x.numel()
            and {each.dtype for each in (x, *weights)} <= set(FLOATS)
        ):
            return result
        description = _operator.describe("linear", (".weight", ".bias")[: len(weights)], ())
        with tape.in_block(numbers):
            return tape.update(description, weights, x, None, None, result.shape, result.dtype)
