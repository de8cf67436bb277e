"""Copies figures from reports of `make bench` into the rows and columns that results.md has."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

RESULTS = Path(__file__).with_name("results.md")


def rows(lines: list[str]) -> Iterator[tuple[int, tuple[str, str, int], dict[str, str]]]:
    """Each row's place, key and cells. A key counts the rows that have had the same name."""
    heading: list[str] = []
    seen: Counter[tuple[str, str]] = Counter()
    for place, line in enumerate(lines):
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if not cells or not heading:
            heading = cells
        elif cells[0].strip("-"):
            seen[name := (heading[0], cells[0])] += 1
            yield place, (*name, seen[name]), dict(zip(heading, cells, strict=True))


def main() -> None:
    reports = (Path(name).read_text().splitlines() for name in sys.argv[1:])
    measured = {key: cells for report in reports for _, key, cells in rows(report)}
    lines = RESULTS.read_text().splitlines()
    for place, key, cells in rows(lines):
        if key in measured:
            figures = (measured[key][column].removesuffix(" missed") for column in cells)
            lines[place] = f"| {' | '.join(figures)} |"
        else:
            print("kept:", key[1])
    RESULTS.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
