"""Runs a module that calls many blocks as one program."""

# `_contents` reduces the module and its arguments to a form, and makes a twin of them that has no
# values. `_tape` records the steps that the module's own code takes on that twin, each block as one
# step. `_fusion` moves the residuals into the blocks. `_program` takes the steps, and keeps the
# results that a sampler's next call would compute again. `_sharding` takes them on several ranks
# instead. `_call` does all that in turn.
