"""Runs the blocks of a stack on all the ranks of a communicator, for a program on rank 0."""

# `_server` is what each rank does: it holds shards and blocks, and takes commands. `_leader` gives
# those on rank 0, and knows which of the program's arrays have newer values in the shards.
# `_session` starts and ends both.
