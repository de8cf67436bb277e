"""The reports' tables."""


def duration(seconds: float) -> str:
    seconds = float(f"{seconds:.3g}")  # or 999.7 us would show as 1e+03
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * factor:g} {unit}"


def row(columns: dict[str, int], *cells: str) -> str:
    """`columns` has each heading's width. Cells that are left out at the end are empty."""
    filled = [*cells, *[""] * (len(columns) - len(cells))]
    padded = (cell.ljust(width) for cell, width in zip(filled, columns.values(), strict=True))
    return f"| {' | '.join(padded)} |"


def heading(columns: dict[str, int]) -> str:
    return f"{row(columns, *columns)}\n{row(columns, *('-' * n for n in columns.values()))}"
