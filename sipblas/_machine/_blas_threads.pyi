"""Only compiled modules use this one."""
