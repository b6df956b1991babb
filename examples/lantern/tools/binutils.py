"""What mingw-w64's binutils say about a 32-bit PE file: its symbols, its code and its unwind table."""

import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

EBP_EXPRESSION = re.compile(
    r"(?:def_cfa_expression|_expression: r\d \((\w+)\)) \(DW_OP_breg5 \(ebp\): (-?\d+)[;)]"
)


class Instruction(NamedTuple):
    va: int
    size: int
    text: str


@dataclass
class Unwind:
    """One function's call frame information, in the notation of objdump --dwarf=frames-interp."""

    start: int
    end: int
    # From each address on: the rule for "CFA", for "ra", and for each saved register.
    rows: list[tuple[int, dict[str, str]]] = field(default_factory=list)
    # For each "exp" rule, which GCC uses when it realigns the stack: the saved value's offset from EBP.
    ebp_offsets: dict[str, int] = field(default_factory=dict)


def run(tool: str, *arguments: str | Path) -> str:
    return subprocess.check_output([f"i686-w64-mingw32-{tool}", *arguments], text=True)


def image_base(path: Path) -> int:
    return int(re.findall(r"^ImageBase\s+(\w+)", run("objdump", "-p", path), re.M)[0], 16)


def code_symbols(path: Path) -> dict[int, str]:
    """The shortest name at each address, without the decoration of its calling convention."""
    found = re.findall(r"^(\w+) [Tt] _([^@\s]+)", run("nm", path), re.M)
    return {int(va, 16): name for va, name in sorted(found, key=lambda symbol: -len(symbol[1]))}


def disassembly(path: Path) -> list[list[Instruction]]:
    """The instructions from each symbol to the next, without padding."""
    blocks = []
    for block in run("objdump", "-dw", path).split("\n\n"):
        found = re.findall(r"^ *(\w+):\t([^\t\n]+)\t(?!nop|xchg +%ax,%ax)(.+)", block, re.M)
        blocks.append([Instruction(int(va, 16), len(code.split()), text) for va, code, text in found])
    return [block for block in blocks if block]


def is_frameless(block: list[Instruction]) -> bool:
    """Whether this is code that ends properly and never moves ESP: a thunk, or a leaf written in assembly."""
    moves = any(re.search(r"^(push|pop|call|enter|leave|\(bad)|,%esp$", i.text) for i in block)
    return not moves and block[-1].text.startswith(("ret", "jmp"))


def _entries(path: Path, view: str) -> list[tuple[int, int, str]]:
    text = run("objdump", f"--dwarf={view}", path) + "\n"
    found = re.findall(r" FDE cie=\w+ pc=(\w+)\.\.(\w+)\n((?:.+\n)*)", text)
    return [(int(start, 16), int(end, 16), body) for start, end, body in found]


def unwind_table(path: Path) -> list[Unwind]:
    """Every function that has call frame information, by address."""
    table = []
    for (start, end, rows), (_, _, program) in zip(_entries(path, "frames-interp"), _entries(path, "frames")):
        entry = Unwind(start, end, [(start, {"CFA": "esp+4", "ra": "c-4"})])
        cells = [line.split() for line in rows.splitlines()]
        entry.rows += [(int(row[0], 16), dict(zip(cells[0][1:], row[1:]))) for row in cells[1:]]
        for name, offset in EBP_EXPRESSION.findall(program):
            entry.ebp_offsets[name or "CFA"] = int(offset)
        table.append(entry)
    return sorted(table, key=lambda entry: entry.start)
