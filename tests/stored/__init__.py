"""Files that releases wrote, which every later release must open. Never write one again.

A new format gets new files beside the old. Those of format 1 come from commit e372e8e, and those of
format 2 from f34027f. The graph lacks its debugging records, which held the writer's paths.
"""
