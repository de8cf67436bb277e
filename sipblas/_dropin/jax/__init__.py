"""The drop-in for Haiku. JAX is imported only once a caller has it."""
