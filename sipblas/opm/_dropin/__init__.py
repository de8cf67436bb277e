"""Runs blocks of a PyTorch model here, whenever that gives what their own code would."""

# Nothing in this package knows any block's arithmetic: a `_kind.Kind` brings that. `_swap` takes
# over a module's methods. At each call `_describe` reduces the module and the arguments to plain
# values, and `_trial` decides, once for each such description, whether the module's own code
# computes the kind's formula. `_follow` keeps packed weights in step with their tensors.
#
# These modules import PyTorch, so `import sipblas` must not reach them unless it is loaded.
