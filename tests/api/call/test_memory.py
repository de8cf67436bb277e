"""Every operator under a memory cap and over a long life."""

from tests.support import needs_plain_malloc, run_python
from tests.support.calls import NAMES


@needs_plain_malloc
def test_under_a_memory_cap_each_call_succeeds_or_raises_memory_error():
    """The cap rises from no room at all, so each allocation and each thread is at some time the
    first that does not fit."""
    done = run_python(
        """
        import resource, sipblas
        from tests.support.calls import valid_calls

        def cap(room):
            sipblas.release_scratch()
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + room, -1))

        calls = valid_calls(4000)
        del calls["averaging"]  # NumPy crashes if it cannot buffer an operand that it broadcasts
        interpolate, keywords = calls["interpolate"]  # the same, while it makes its table
        interpolate(**keywords | {"workers": 1})
        for name, (function, keywords) in calls.items():
            keywords = {k: 8 if k == "workers" else v for k, v in keywords.items() if k != "out"}
            if "errors" in keywords and "a" in keywords:
                keywords["a"][:, range(5), range(5)] = 30
            for room in range(0, 2**26, 2**15):
                cap(room)
                try:
                    function(**keywords)
                    break
                except MemoryError:
                    pass
                finally:
                    resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
            print(name, room)
        """,
        MALLOC_MMAP_THRESHOLD_="4096",
        MALLOC_TOP_PAD_="0",
    )
    rooms = {name: int(room) for name, room in map(str.split, done.stdout.splitlines())}
    assert {*rooms, "averaging"} == set(NAMES)
    assert max(rooms.values()) < 2**25
    assert min(rooms[name] for name in NAMES if "batched" in name or "mean" in name) > 0


@needs_plain_malloc
def test_memory_stays_flat_over_100000_calls():
    done = run_python("""
        import contextlib, gc, resource, sys
        from tests.support.calls import valid_calls

        calls = list(valid_calls(2).values())
        def held_after(rounds):
            for _ in range(rounds):
                for function, keywords in calls:
                    function(**keywords)
                    with contextlib.suppress(TypeError, ValueError):
                        function(**keywords | {"workers": 0})
            gc.collect()
            pages = int(open("/proc/self/statm").read().split()[1])
            return sys.getallocatedblocks(), pages * resource.getpagesize()

        print(*held_after(500), *held_after(100_000 // len(calls) + 1))
    """)
    objects, size, later_objects, later_size = map(int, done.stdout.split())
    # One operator that leaked an object or a cache line in each call would exceed these.
    assert later_objects - objects < 1000
    assert later_size - size < 2**18
