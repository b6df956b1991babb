"""Exports IDA's functions as a list for `ps-resolve --functions`, or shows `ps-tally --format tsv` and
`ps-functions --describe` as comments and bookmarks. See profstream-disassemblers(7)."""

from __future__ import annotations

import re
import struct
from collections import defaultdict
from typing import Iterator, NamedTuple

import ida_funcs
import ida_ida
import ida_idp
import ida_kernwin
import ida_moves
import ida_nalt
import idautils
import idc

COMMENT_PERCENT, BOOKMARK_PERCENT = 0.1, 1.0
MOST_THREADS, FEWEST_TO_GUESS_MODULE = 3, 3
BOOKMARK_SLOTS, MOST_BOOKMARKS, MOST_COMMENT_BYTES = 1024, 100, 1023
PAGE_BYTES = 4096

COLUMNS = ["#tid", "table", "samples", "percent", "ms", "ms_per_frame", "name"]
TITLES = {"self": "self", "inclusive": "total", "called-out": "called out"}
# A line that the user has added to is the user's, so the whole line must match.
OUR_LINE = re.compile(r"\[profstream\] ([a-z ]+ [0-9.]+% \(\d+\), )+(thread \d+|all threads)")
OUR_DESCRIPTION = re.compile(r"\[profstream\] \(.*\)")
HEX = "([0-9a-fA-F]{1,16})"
LISTED = re.compile(rf"{HEX} [0-9a-f]+ (?:FUN_[0-9a-f]+ \((.*)\)|.*)")


class Row(NamedTuple):
    thread: str
    table: str
    samples: int
    percent: float
    kind: str  # "function", "address" or "offset"
    module: str  # in lower case; empty for the profile's first image
    address: int  # of the function or the instruction, or the offset in the module
    start: int  # of the function, unless the kind is "offset"
    description: str


class Cost:
    """What one thread spent at one place, by the title that the comment gives each figure."""

    def __init__(self, thread: str) -> None:
        self.thread = thread
        self.figures: dict[str, tuple[float, int]] = {}  # the percent and the samples

    def most(self) -> float:
        return max(percent for percent, _ in self.figures.values())

    def own(self) -> float:
        """The time that is spent here, and not in another function of the program."""
        return sum(self.figures[title][0] for title in ("self", "called out") if title in self.figures)

    def line(self) -> str:
        titles = [title for title in (*TITLES.values(), "in this call") if title in self.figures]
        parts = ["%s %.2f%% (%d)" % (title, *self.figures[title]) for title in titles]
        parts.append("all threads" if self.thread == "-" else f"thread {self.thread}")
        return "[profstream] " + ", ".join(parts)


class Places:
    """The costs of functions, or of instructions, by address and then by thread."""

    def __init__(self) -> None:
        self.costs: dict[int, dict[str, Cost]] = defaultdict(dict)

    def add(self, address: int, thread: str, title: str, percent: float, samples: int) -> None:
        if 0 <= address < idc.BADADDR and idc.is_mapped(address):
            figures = self.costs[address].setdefault(thread, Cost(thread)).figures
            figures[title] = max(figures.get(title, (0.0, 0)), (percent, samples))


def elf_base(at: int) -> int:
    """Returns the lowest page that the program headers ask for, in the ELF file whose header is at `at`. If IDA
    did not load them, the program is taken as not moved."""
    header = idc.get_bytes(at, 64)
    if not header:
        return at
    is_wide = header[4] == 2
    offset, size, count = struct.unpack_from("<32xQ14xHH" if is_wide else "<28xI10xHH", header)
    table = idc.get_bytes(at + offset, size * count) if size >= 32 and count and at + offset < idc.BADADDR else None
    if not table:
        return at
    segments = [struct.unpack_from("<I12xQ" if is_wide else "<I4xI", table, i * size) for i in range(count)]
    return min((address for kind, address in segments if kind == 1), default=at) & -PAGE_BYTES


def find_bases() -> tuple[int, int]:
    """Returns where IDA has the image, and the base that its file prefers, which is the one profstream shows."""
    lowest, base = ida_ida.inf_get_min_ea(), ida_nalt.get_imagebase()
    if idc.get_bytes(lowest, 4) == b"\x7fELF":
        return lowest, elf_base(lowest)
    header = idautils.peutils_t().header()
    if not header or len(header) < 56:
        return base, base
    return base, struct.unpack_from("<48xQ" if header[24:26] == b"\x0b\x02" else "<52xI", header)[0]


def export_names(path: str) -> None:
    base, preferred = find_bases()
    shift = base - preferred
    entries = [entry for entry in idautils.Functions() if idc.get_segm_name(entry) != "extern"]
    with open(path, "w", encoding="utf-8", errors="replace", newline="\n") as file:
        for entry in entries:
            name = re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", idc.get_func_name(entry))
            if re.fullmatch("sub_" + HEX, name):
                name = f"FUN_{entry - shift:08x}"
            for start, end in idautils.Chunks(entry):
                title = name if start == entry else f"[part of {entry - shift:x}]"
                file.write(f"{start - shift:08x} {end - start:x} {title}\n")
    print(f"Wrote {len(entries)} functions to {path}")


def read_label(label: str) -> tuple[str, str, int, int] | None:
    """Returns a row's kind, module, address and start, or None for a label that gives no place in a module.
    profstream(5) and ps-tally(1) give the forms."""
    label = re.sub(r" \[\S+ (0x[0-9a-f]+|-)\]$", "", label.strip())
    prefix = re.match(r"([^<:`]+?)(?<!operator)(?<!operator )!(?!\.exe|\.dll)", label)
    module = prefix[1].lower() if prefix else ""
    if re.fullmatch(rf"\[.*\]( \(0x{HEX}\))?", label):
        return None
    if match := re.fullmatch(rf".*([+-])0x{HEX} \(0x{HEX}\)", label):
        return "address", module, int(match[3], 16), int(match[3], 16) - int(match[1] + match[2], 16)
    if match := re.fullmatch(rf".* \(0x{HEX}\)", label) or re.fullmatch(rf"(?:.*!)?FUN_{HEX}", label):
        return "function", module, int(match[1], 16), int(match[1], 16)
    if match := re.fullmatch(rf"(.+?)\+0x{HEX}(?: \(.*\))?", label):
        return "offset", match[1].lower(), int(match[2], 16), 0
    return None


def read_profile(path: str) -> Iterator[Row]:
    """Several reports and lists may be joined in one file, as `cat` leaves them. A list's rows have no table."""
    with open(path, encoding="utf-8", errors="replace") as file:
        text = file.read().replace("\ufeff", "")
    if "\0" in text:
        raise ValueError(f"{path}: is UTF-16 or binary; save the TSV as UTF-8")
    header: list[str] = []
    has_list = False
    for number, line in enumerate(text.split("\n"), 1):
        cells = line.split("\t")
        if cells[: len(COLUMNS)] == COLUMNS:
            header = cells
        if listed := LISTED.fullmatch(line):
            if listed[2]:
                has_list = True
                yield Row("", "", 0, 0.0, "function", "", int(listed[1], 16), int(listed[1], 16), listed[2])
            continue
        if not header or not line.strip():
            continue
        if len(cells) < len(COLUMNS):
            raise ValueError(f"{path}:{number}: a row needs seven tab-separated columns")
        if cells[1] not in TITLES:
            continue
        if not re.fullmatch(r"(\d+|-) \d{1,18} \d{1,9}(\.\d+)?", f"{cells[0]} {cells[2]} {cells[3]}", re.ASCII):
            raise ValueError(f"{path}:{number}: the tid, the samples or the percent is not a number")
        if place := read_label(cells[6]):
            cell = dict(zip(header, cells)).get("description", "-")
            yield Row(cells[0], cells[1], int(cells[2]), float(cells[3]), *place, "" if cell == "-" else cell)
    if not header and not has_list:
        raise ValueError(f"{path}: has no header line of `ps-tally --format tsv`, and no descriptions")


def choose_module(rows: list[Row], name: str, shift: int) -> str | None:
    """Returns the module whose labels are of this program. The first image's labels name no module, and a
    program may have been renamed, so the test is whether a module's functions start where ours do."""
    starts: dict[str, set[int]] = defaultdict(set)
    for row in rows:
        if row.kind != "offset":
            starts[row.module].add(row.start + shift)
    entries = set(idautils.Functions())
    best, most = None, 0
    for module in sorted(starts):
        hits = len(starts[module] & entries)
        may_be_ours = module == name if name in starts else not module or hits >= FEWEST_TO_GUESS_MODULE
        if may_be_ours and hits > most and hits * 2 >= len(starts[module]):
            best, most = module, hits
    return best


def is_call(address: int) -> bool:
    """is_call_insn raises ValueError at an address that does not decode, as in code that was packed."""
    instruction = idautils.DecodeInstruction(address)
    return instruction is not None and ida_idp.is_call_insn(instruction)


def gather(rows: list[Row]) -> tuple[Places, Places, dict[int, str]]:
    """Returns the costs of this program's functions and of its instructions, and the functions' descriptions."""
    base, preferred = find_bases()
    shift, name = base - preferred, ida_nalt.get_root_filename().lower()
    module = choose_module(rows, name, shift)
    functions, instructions = Places(), Places()
    descriptions: dict[int, str] = {}
    entries = set(idautils.Functions())
    ours = [row for row in rows if row.module == (name if row.kind == "offset" else module)]
    leaves = {(row.thread, row.kind, row.address): row.samples for row in ours if row.table == "self"}
    for row in ours:
        address = row.address + (base if row.kind == "offset" else shift)
        if row.description and address in entries:
            descriptions[address] = row.description
        if not row.table:
            continue
        if row.kind == "function":
            functions.add(address, row.thread, TITLES[row.table], row.percent, row.samples)
        elif row.table == "self":
            instructions.add(address, row.thread, "self", row.percent, row.samples)
        elif row.table == "inclusive" and row.kind == "address" and 0 < address < idc.BADADDR:
            # What an address has beyond its own samples, it has as a return address: that is the call's.
            call = idc.get_item_head(address - 1)
            samples = row.samples - leaves.get((row.thread, row.kind, row.address), 0)
            if samples > 0 and is_call(call):
                instructions.add(call, row.thread, "in this call", row.percent * samples / row.samples, samples)
    return functions, instructions, descriptions


def set_lines(address: int, is_function: bool, lines: list[str], ours: re.Pattern[str] = OUR_LINE) -> bool:
    """Makes `lines` our part of a comment, and says whether it changed. One that IDA would cut stays the user's."""
    old = (idc.get_func_cmt if is_function else idc.get_cmt)(address, False) or ""
    kept = [line for line in old.split("\n") if old and not ours.fullmatch(line)]
    new = "\n".join(kept + lines)
    if new == old or (lines and len(new.encode("utf-8", "replace")) > MOST_COMMENT_BYTES):
        return False
    return bool((idc.set_func_cmt if is_function else idc.set_cmt)(address, new, False))


def replace_bookmarks(bookmarks: dict[int, Cost]) -> int:
    """Returns how many were set. An address has one bookmark at most, so the user's own comes first."""
    location = ida_moves.lochist_entry_t()
    location.set_place(ida_kernwin.get_place_class_template(ida_kernwin.get_place_class_id("idaplace_t")))
    # Erasing one may renumber those after it.
    for slot in reversed(range(BOOKMARK_SLOTS)):
        if OUR_LINE.fullmatch(idc.get_bookmark_desc(slot) or ""):
            ida_moves.bookmarks_t.erase(location, slot, None)
    marked = [idc.get_bookmark(slot) for slot in range(BOOKMARK_SLOTS)]
    free = [slot for slot, address in enumerate(marked) if address == idc.BADADDR][:MOST_BOOKMARKS]
    wanted = sorted(bookmarks.keys() - set(marked), key=lambda address: (-bookmarks[address].own(), address))
    for slot, address in zip(free, wanted):
        idc.put_bookmark(address, 0, 0, 0, slot, bookmarks[address].line())
    return min(len(free), len(wanted))


def annotate(places: Places, are_functions: bool, bookmarks: dict[int, Cost]) -> int:
    """Returns the number of comments, and adds to `bookmarks`."""
    count = 0
    for address, threads in places.costs.items():
        costs = [cost for _, cost in sorted(threads.items()) if cost.most() >= COMMENT_PERCENT]
        # IDA would put the comment on whichever function or item holds the address.
        function = ida_funcs.get_func(address)
        holder = (function and function.start_ea) if are_functions else idc.get_item_head(address)
        if not costs or holder != address:
            continue
        costs.sort(key=Cost.most, reverse=True)
        count += set_lines(address, are_functions, [cost.line() for cost in costs[:MOST_THREADS]])
        hottest = max(costs, key=Cost.own)
        if hottest.own() >= BOOKMARK_PERCENT:
            bookmarks[address] = hottest
    return count


def import_profile(path: str) -> None:
    rows = list(read_profile(path))
    functions, instructions, descriptions = gather(rows)
    if rows and not functions.costs and not instructions.costs and not descriptions:
        raise ValueError(
            f"{path}: has no functions that fit {ida_nalt.get_root_filename()}; "
            "it may be of another build, or need ps-resolve -a"
        )
    for address, description in descriptions.items():
        set_lines(address, True, [f"[profstream] ({description})"], OUR_DESCRIPTION)
    if descriptions:
        print(f"Described {len(descriptions)} functions")
    if rows and not any(row.table for row in rows):
        return
    for address in idautils.Functions():
        set_lines(address, True, [])
        if not rows:
            set_lines(address, True, [], OUR_DESCRIPTION)
    for address in idautils.Heads():
        set_lines(address, False, [])
    bookmarks: dict[int, Cost] = {}
    instruction_count = annotate(instructions, False, bookmarks)
    function_count = annotate(functions, True, bookmarks)
    print(
        f"Commented {function_count} functions and {instruction_count} instructions, "
        f"and set {replace_bookmarks(bookmarks)} bookmarks"
    )


def ask() -> tuple[str, str | None]:
    """Returns the action, and its file or None if the user cancelled."""
    answer = ida_kernwin.ask_buttons("Import a profile", "Export the names", "Cancel", 1, "profstream")
    if answer == 1:
        return "import", ida_kernwin.ask_file(False, "*.tsv", "Profile from ps-tally --format tsv")
    if answer == 0:
        return "export", ida_kernwin.ask_file(True, "*.functions", "Function list for profstream")
    return "", None


def main() -> None:
    actions = {"export": export_names, "import": import_profile}
    arguments = list(idc.ARGV)[1:]
    if arguments and (len(arguments) != 2 or arguments[0] not in actions):
        raise ValueError("the arguments are `export FILE` or `import FILE`")
    action, path = arguments or ask()
    if path:
        idc.auto_wait()
        actions[action](path)


if __name__ == "__main__":
    main()
