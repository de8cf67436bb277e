"""Judges the Arm kernels from their object code, since emulated timings mean nothing.

Prints a static estimate for the inner loop of each GEMM micro-kernel, and checks that the
neon_fcma tier holds only instructions that a Kunpeng 920 has. Run it by `make arm-kernels`.
"""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

OBJECTS = Path(__file__).parent.parent / "build/arm/objects"
TIERS = ("neon", "neon_fcma", "sve256", "sve512")
KUNPENG_920 = "+v8.2a,+fullfp16,+fp16fml,+complxnum,+dotprod"
EVERY_TIER = f"{KUNPENG_920},+sve,+bf16"

# A core starts two multiply-adds a cycle, each four cycles long, and two loads.
PIPES, LATENCY = 2, 4
LEAST_SHARE_OF_PEAK = 0.85
MULTIPLY_ADD = re.compile(r"(?:fmla|fmad|fcmla|bfdot|bfmmla|fmopa|bfmopa)\s+(?:v|z|za)(\d+)")
KERNEL = re.compile(r"multiply_(?:(complex|word)_tiles<(\d+), (\d+)>|real_tile<.*?(\w+)Engine>)")


@dataclass
class Loop:
    instructions: list[str]

    def count(self, pattern: str | re.Pattern[str]) -> int:
        return sum(bool(re.search(pattern, text)) for text in self.instructions)

    @property
    def multiply_adds(self) -> int:
        return self.count(MULTIPLY_ADD)

    @property
    def loads(self) -> int:
        return self.count(r"^ld") + self.count(r"^ldp")

    @property
    def stack_accesses(self) -> int:
        return self.count(r"\[(sp|x29)\b")

    @property
    def chains(self) -> int:
        return len({found[1] for text in self.instructions if (found := MULTIPLY_ADD.match(text))})

    def share_of_peak(self) -> float:
        """By llvm-mca's model of the Kunpeng 920."""
        command = ["llvm-mca", "-mtriple=aarch64", "-mcpu=tsv110", "-mattr=+complxnum"]
        source = "\n".join([*self.instructions[:-1], "b.ne ."])
        report = subprocess.check_output([*command, "-iterations=100"], input=source, text=True)
        [cycles] = re.findall(r"Total Cycles: +(\d+)", report)
        return 100 * self.multiply_adds / PIPES / int(cycles)


def disassemble(tier: str, features: str, unit: str = "unit") -> str:
    """Instructions outside `features` come out as <unknown>."""
    paths = (OBJECTS / tier).rglob(f"{unit}.o")
    options = ["-d", "--demangle", "--no-show-raw-insn", f"--mattr={features}"]
    return subprocess.check_output(["llvm-objdump", *options, *paths], text=True)


def inner_loop(function: str) -> Loop:
    """The shortest loop that multiplies."""
    code = {int(at, 16): text for at, text in re.findall(r"^ +(\w+):\s+(.*)", function, re.M)}
    loops = [
        Loop([text for at, text in code.items() if int(branch[1], 16) <= at <= end])
        for end, last in code.items()
        if (branch := re.match(r"(?:b\.\w+|cbnz)\s.*?0x(\w+)", last))
    ]
    return min((loop for loop in loops if loop.multiply_adds), key=lambda x: len(x.instructions))


def kernels(tier: str) -> Iterator[tuple[str, Loop, bool]]:
    """Each kernel, and whether its tile is whole. The others finish the edges of a matrix."""
    found = {}
    for function in disassemble(tier, EVERY_TIER).split("\n\n"):
        if kernel := KERNEL.search(function.partition("\n")[0]):
            found[kernel.groups()] = inner_loop(function)
    for (kind, rows, vectors, engine), loop in sorted(found.items(), key=str):
        if engine:
            yield {"Fma": "float32", "Bfloat16": "bfloat16"}[engine], loop, True
        else:
            whole = vectors != "1" and (kind, str(int(rows) + 1), vectors, None) not in found
            yield f"{kind} {rows} x {vectors}", loop, whole


def judge(tier: str) -> Iterator[str]:
    """Prints the tier's rows, and yields its faults."""
    listed = list(kernels(tier))
    if sum(whole for _, _, whole in listed) < (7 if tier.startswith("sve") else 4):
        yield f"{tier}: the kernels were not found"
    for name, loop, whole in listed:
        if loop.stack_accesses:
            yield f"{tier}, {name}: the loop uses the stack"
        if not whole:
            continue
        share = loop.share_of_peak() if tier.startswith("neon") else None
        print(
            f"| {tier} | {name} | {loop.multiply_adds} | {loop.loads} | {loop.chains} "
            f"| {loop.stack_accesses} | {'' if share is None else f'{share:.0%}'} |"
        )
        # With two loads and two multiply-adds a cycle, the narrowest tile of words has 10 for 16.
        least = 1.5 if name.startswith("word") else 2
        if loop.chains < PIPES * LATENCY or loop.multiply_adds < least * loop.loads:
            yield f"{tier}, {name}: latency or loads are the limit"
        if tier == "neon_fcma" and share < LEAST_SHARE_OF_PEAK:
            yield f"{tier}, {name}: below {LEAST_SHARE_OF_PEAK:.0%} of the peak"


def judge_sme() -> Iterator[str]:
    """Prints a row for each loop of outer products, and yields the faults."""
    code = disassemble("sve512", f"{EVERY_TIER},+sme", "sme")
    if "<unknown>" in code:
        yield "sme: instructions beyond SME 1"
    rows = set()
    for function in code.split("\n\n"):
        if "smstart" not in function:
            continue
        name = "float16" if re.search(r"\tfmopa\s.*\.h$", function, re.M) else "float32"
        name, loop = "bfloat16" if "bfmopa" in function else name, inner_loop(function)
        rows.add((name, loop.multiply_adds, loop.loads, loop.chains, loop.stack_accesses))
        if re.search(r"\t(?:bl|blr|br|ret)\b", function.split("smstart")[1].split("smstop")[0]):
            yield f"sme, {name}: it leaves its own code in streaming mode"
        if loop.stack_accesses or loop.chains != 4 or loop.loads > loop.multiply_adds:
            yield f"sme, {name}: a spill, an idle tile, or more loads than outer products"
    if {name for name, *_ in rows} != {"bfloat16", "float16", "float32"}:
        yield "sme: the kernels were not found"
    for row in sorted(rows):
        print("| sme |", " | ".join(map(str, row)), "|  |")


def foreign_instructions(tier: str) -> int:
    return disassemble(tier, KUNPENG_920).count("<unknown>")


def main() -> None:
    print("| Tier | Tile | Multiply-adds | Loads | Chains | Spills | Peak on tsv110 |")
    print("|---|---|---|---|---|---|---|")
    faults = [fault for tier in TIERS for fault in judge(tier)]
    faults += judge_sme()
    for tier in ("generic", "neon", "neon_fcma"):
        if count := foreign_instructions(tier):
            faults.append(f"{tier}: {count} instructions that a Kunpeng 920 lacks")
    if not foreign_instructions("sve256"):
        faults.append("the scan is blind: it finds nothing foreign in SVE code")
    if faults:
        raise SystemExit("\n".join(faults))
    print("\nThe generic, neon and neon_fcma tiers hold only instructions of the Kunpeng 920.")


if __name__ == "__main__":
    main()
