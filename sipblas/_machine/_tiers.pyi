RUNNABLE: tuple[str, ...]
ACTIVE: str
ENGINE: str
VECTOR_TIERS: dict[str, str]
