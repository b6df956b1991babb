"""truth.py STACKS SYMBOLS_EXE DLL_DIR: unwind the sampler's whole stacks with the compiler's own tables.

Prints each sample's tick, thread, IP and true return addresses in the program, innermost first: `-` if
there are none, and `?` unless the unwinding arrives at the address that every thread returns to.
Nothing here scans or guesses, so the result can judge a resolver that does.
"""

import bisect
import re
import sys
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import binutils

REGISTERS = ("ra", "eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi")

# Registers by objdump's names, in which "ra" is the instruction pointer.
Registers = dict[str, int]


class Stack(NamedTuple):
    esp: int
    data: bytes

    def word(self, address: int) -> int:
        offset = address - self.esp
        if not 0 <= offset <= len(self.data) - 4:
            raise LookupError("outside the stack")
        return int.from_bytes(self.data[offset : offset + 4], "little")


class Module:
    def __init__(self, path: Path, base: int) -> None:
        self.path = path
        self.base = base

    @cached_property
    def slide(self) -> int:
        return self.base - binutils.image_base(self.path)

    @cached_property
    def table(self) -> list[binutils.Unwind]:
        return binutils.unwind_table(self.path)

    @cached_property
    def frameless(self) -> set[int]:
        """Where the return address must be on top: in code that never moves ESP, and at a `ret`.

        Wine's system call stubs have no table, and a waiting thread stands at their `ret`.
        """
        addresses: set[int] = set()
        for block in binutils.disassembly(self.path):
            whole = binutils.is_frameless(block)
            addresses.update(i.va for i in block if whole or i.text.startswith("ret"))
        return addresses

    def rules(self, address: int) -> tuple[dict[str, str], dict[str, int]]:
        va = address - self.slide
        entry = self.table[bisect.bisect_right(self.table, va, key=lambda entry: entry.start) - 1]
        if entry.start <= va < entry.end:
            return [row for start, row in entry.rows if start <= va][-1], entry.ebp_offsets
        if va in self.frameless:
            return {"CFA": "esp+4", "ra": "c-4"}, {}
        raise LookupError("no unwind information")


def step(registers: Registers, stack: Stack, rules: dict[str, str], ebp_offsets: dict[str, int]) -> Registers:
    """Returns the caller's registers."""
    if rules["CFA"] == "exp":
        cfa = stack.word(registers["ebp"] + ebp_offsets["CFA"])
    else:
        cfa = registers[rules["CFA"][:3]] + int(rules["CFA"][3:])
    if cfa <= registers["esp"]:
        raise LookupError("the stack does not unwind")
    caller = registers | {"esp": cfa}
    for name, rule in rules.items():
        if name != "CFA" and rule != "u":
            saved_at = registers["ebp"] + ebp_offsets[name] if rule == "exp" else cfa + int(rule[1:])
            caller[name] = stack.word(saved_at)
    return caller


def holder(modules: list[Module], address: int) -> Module:
    below = [module for module in modules if module.base <= address]
    return sorted(below, key=lambda module: module.base)[-1]


def true_chain(registers: Registers, stack: Stack, modules: list[Module], root: int) -> str:
    """The first module is the program."""
    chain = []
    address = registers["ra"]
    try:
        while registers["ra"] != root:
            registers = step(registers, stack, *holder(modules, address).rules(address))
            # A return address may lie just past its function; the call before it never does.
            address = registers["ra"] - 1
            if holder(modules, address) is modules[0]:
                chain.append(f"{registers['ra']:x}")
    except LookupError:
        return "?"
    return ",".join(chain) or "-"


def main(stacks: Path, symbols_exe: Path, dll_folder: Path) -> None:
    modules: list[Module] = []
    root = 0
    with stacks.open("rb") as file:
        for line in file:
            kind, *fields = line.decode().split()
            if kind == "module":
                path = dll_folder / fields[1].lower() if modules else symbols_exe
                modules.append(Module(path, int(fields[0], 16)))
            elif kind == "root":
                root = int(fields[0], 16)
            else:
                tick, tid, *values, size = (int(field, 16) for field in fields)
                registers = dict(zip(REGISTERS, values))
                chain = true_chain(registers, Stack(registers["esp"], file.read(size)), modules, root)
                print(tick, tid, f"{registers['ra']:x}", chain, sep="\t")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
