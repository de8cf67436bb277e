"""Runs the blocks of a PyTorch model in sipblas."""

from typing import Any, TypeVar

from sipblas._dropin.torch import _blank, find, swap_all  # noqa: F401 (pickles name `_blank` here)

_Model = TypeVar("_Model")


def accelerate(model: _Model) -> _Model:
    """Make a PyTorch model's trunk and diffusion step run in sipblas, for inference on the CPU.

    The model computes what it did before, up to rounding. The blocks, diffusion layers and stacks
    of OpenFold, OpenFold3, ESMFold, Boltz and Protenix are found by the names of their children.
    Each keeps its parameters, hooks and ``state_dict`` keys, takes the calls that it took, and
    follows any change to its weights.

    Whenever a module is not the stock one, or a call needs what sipblas lacks (a gradient,
    another device, dropout), the module's own code runs.

    Parameters
    ----------
    model : torch.nn.Module
        Changed in place. It may itself be a block.

    Returns
    -------
    torch.nn.Module
        `model`.

    Warns
    -----
    UserWarning
        If the model has no such module. Later, once for each module and reason, when a module
        runs its own code.

    See Also
    --------
    explain
    """
    swap_all(model)
    return model


def explain(model: Any) -> dict[str, str]:
    """Say whose code runs each block and stack of a PyTorch model.

    Each module is judged as it is now, for a usual call without gradients. If it passes, but its
    latest call ran its own code, the reason for that is given.

    Parameters
    ----------
    model : torch.nn.Module
        It is neither run nor changed.

    Returns
    -------
    dict
        From the name of each in ``model.named_modules()`` to ``"sipblas"``, or to the reason why
        its own code runs. The model's other networks, which hold no block, are listed too.

    Warns
    -----
    UserWarning
        If the model has no block that sipblas knows.
    """
    found = find(model)
    from sipblas._dropin.torch._swap import obstacle, passed_over

    reasons = {path: obstacle(*each) or "sipblas" for path, each in found.items()}
    others = passed_over(model, dict(found.values()))
    return reasons | {path: f"sipblas has no block for {type(m).__name__}" for path, m in others}
