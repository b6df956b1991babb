"""exports.py EXE SYMBOLS_EXE OTHER_BUILD DIR: list EXE's functions in the format of the Ghidra exports.

SYMBOLS_EXE is EXE before it was stripped. Translations lead to the function of the same name in OTHER_BUILD.
"""

import hashlib
import json
import re
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import binutils

# As in any real project, some functions have not been named yet.
UNNAMED = {"Audio_Reed", "Bat_Appeal", "Loader_Subdivide", "Physics_Separate", "Render_DrawSprite"}

Record = dict[str, object]


class Function(NamedTuple):
    va: int
    size: int
    symbol: str
    thunk: bool


def read_functions(exe: Path) -> list[Function]:
    symbols = binutils.code_symbols(exe)
    blocks = binutils.disassembly(exe)
    thunks = {block[0].va for block in blocks if len(block) == 1 and block[0].text.startswith("jmp")}
    # The unwind table gives the size of compiled code. Thunks and assembly are not in it.
    sizes = {b[0].va: b[-1].va + b[-1].size - b[0].va for b in blocks if binutils.is_frameless(b)}
    sizes |= {entry.start: entry.end - entry.start for entry in binutils.unwind_table(exe)}
    return [
        Function(va, size, re.sub(r"\.(constprop|isra)\.\d+", "", symbols[va]), va in thunks)
        for va, size in sorted(sizes.items())
        if va in symbols
    ]


def unambiguous_addresses(functions: list[Function]) -> dict[str, int]:
    uses = Counter(function.symbol for function in functions)
    return {function.symbol: function.va for function in functions if uses[function.symbol] == 1}


def naming(function: Function) -> tuple[str, str]:
    """The name and its source, as Ghidra would give them."""
    if function.symbol in UNNAMED:
        return f"FUN_{function.va:08x}", "DEFAULT"
    return function.symbol, "USER_DEFINED"


def function_record(function: Function) -> Record:
    name, source = naming(function)
    return {
        "kind": "function",
        "va": f"0x{function.va:08x}",
        "name": name,
        "name_source": source,
        "thunk": function.thunk,
        "size": function.size,
    }


def annotation(function: Function, other_id: str, other_va: int | None) -> Record:
    name, source = naming(function)
    return {
        "va": f"0x{function.va:08x}",
        "names": [{"name": name, "source": f"ghidra:{source}"}],
        "translations": [{"image": other_id, "va": f"0x{other_va:08x}"}] if other_va else [],
    }


def write(path: Path, *records: Record) -> None:
    path.write_text("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records))


def main(exe: Path, symbols_exe: Path, other_build: Path, folder: Path) -> None:
    functions = read_functions(symbols_exe)
    translations = unambiguous_addresses(read_functions(other_build))
    sha256 = hashlib.sha256(exe.read_bytes()).hexdigest()
    write(
        folder / f"{exe.stem}.functions.jsonl",
        {"kind": "image", "image_id": exe.stem, "program_sha256": sha256, "functions": len(functions)},
        *map(function_record, functions),
        {"kind": "end", "functions": len(functions)},
    )
    write(
        folder / f"{exe.stem}.annotate.jsonl",
        {"kind": "image", "image_id": exe.stem, "sha256": sha256},
        *(annotation(f, other_build.stem, translations.get(f.symbol)) for f in functions),
    )


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
