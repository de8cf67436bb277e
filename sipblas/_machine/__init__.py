"""What this machine offers: its best tier of kernels, and its threads."""
