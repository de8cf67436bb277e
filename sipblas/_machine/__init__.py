"""What this machine offers: its best tier of kernels, its caches and its threads."""
