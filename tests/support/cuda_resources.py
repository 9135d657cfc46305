"""Each kernel's registers, shared memory and occupancy, from what `ptxas -v` printed."""

import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass

#: The shared memory of a multiprocessor. Both have 65,536 registers, and room for 64 warps.
SHARED_BYTES = {"sm_80": 164 << 10, "sm_90": 228 << 10}
WARPS_IN_BLOCK = 8
_TYPES = {"__half": "float16", "__nv_bfloat16": "bfloat16", "float": "float32", "double": "float64"}
_REPORT = re.compile(
    r"entry function '(\S+)' for '(\w+)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores"
    r".*?Used (\d+) registers([^\n]*)",
    re.DOTALL,
)


@dataclass(frozen=True)
class Kernel:
    name: str
    variant: str
    architecture: str
    stack_bytes: int
    spilled_bytes: int
    registers: int
    shared_bytes: int

    @property
    def occupancy(self):
        """Threads get registers in eights, from four files. A block costs a further KB."""
        by_registers = 16_384 // (-(-self.registers // 8) * 256) * 4 // WARPS_IN_BLOCK
        by_memory = SHARED_BYTES[self.architecture] // (-(-self.shared_bytes // 128) * 128 + 1024)
        return min(by_registers, by_memory, 64 // WARPS_IN_BLOCK) * WARPS_IN_BLOCK / 64


def kernels_in(printed):
    """CUB's have the name "cub"."""
    reports = _REPORT.findall(printed)
    names = subprocess.check_output(["c++filt", *(report[0] for report in reports)], text=True)
    for name, (_, architecture, stack, spills, registers, rest) in zip(
        names.splitlines(), reports, strict=True
    ):
        own = re.match(
            r"(?:void )?ranksieve::gpu::\(anonymous namespace\)::(\w+)(?:<(.*?)>)?", name
        )
        short, variant = own.groups("") if own else ("cub", "")
        shared = re.search(r"(\d+) bytes smem", rest)
        variant = ", ".join(_TYPES.get(part, part) for part in variant.split(", "))
        sizes = int(stack), int(spills), int(registers), int(shared[1]) if shared else 0
        yield Kernel(short, variant, architecture, *sizes)


def _span(values, form="{:,}"):
    low, high = (form.format(extreme(values)) for extreme in (min, max))
    return low if low == high else f"{low} to {high}"


def resource_table(printed):
    """A row for each kernel. Where its types differ, a cell has their range."""
    groups = defaultdict(list)
    for kernel in kernels_in(printed):
        if kernel.name != "cub" and kernel.architecture in SHARED_BYTES:
            is_split = kernel.name.startswith("soft_")
            groups[f"`{kernel.name}`" + f", {kernel.variant}" * is_split].append(kernel)
    lines = [
        "| Kernel | Shared bytes | Registers, sm_80 | Occupancy | Registers, sm_90 | Occupancy |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for name, kernels in sorted(groups.items()):
        cells = [name, _span([kernel.shared_bytes for kernel in kernels])]
        for architecture in SHARED_BYTES:
            own = [kernel for kernel in kernels if kernel.architecture == architecture]
            cells += _span([k.registers for k in own]), _span([k.occupancy for k in own], "{:.0%}")
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
