"""The command `sipblas`, which runs other programs with every drop-in on."""
