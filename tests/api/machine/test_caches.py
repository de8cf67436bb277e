import pytest

from sipblas._machine._caches import cache_sizes


@pytest.mark.parametrize(
    ("caches", "kibibytes"),
    [
        (["1 Data 48K", "1 Instruction 32K", "2 Unified 1024K", "3 Unified 32768K"], (48, 1024)),
        (["1 Instruction 64K", "1 Data 32K", "2 Unified 32768K"], (32, 2048)),
        (["1 Data 0K", "2 Unified unknown"], (32, 512)),
        ([], (32, 512)),
    ],
)
def test_sizes_come_from_the_system_within_limits(tmp_path, caches, kibibytes):
    for index, cache in enumerate(caches):
        folder = tmp_path / f"cache/index{index}"
        folder.mkdir(parents=True)
        for name, text in zip(("level", "type", "size"), cache.split(), strict=True):
            (folder / name).write_text(text + "\n")
    assert cache_sizes(tmp_path) == tuple(1024 * size for size in kibibytes)
