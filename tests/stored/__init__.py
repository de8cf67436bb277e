"""Files that releases wrote, which every later release must open. Never write one again.

A new format gets new files beside the old. Those of format 1 come from commit e372e8e, and those of
format 2 from f34027f; an `Array` counts its own formats.
The graphs lack their debugging records, which held the writer's paths.
That of the outer product means was traced by the release's drop-in with PyTorch's arithmetic in
place of the kernels, which leave nothing in a graph.
"""
