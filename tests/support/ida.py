"""ida.py STATE SCRIPT ARGUMENT...: run a script against a mock of IDAPython, and print the new state.

STATE is text, one fact a line, with addresses in hex. ghidra/Mock.java reads the same:
    program NAME BASE FILE      the file's first page is mapped at BASE
    function NAME START END...  the first range has the entry
    call START END              a call instruction; every other instruction is one byte long
    data START END              one item that is no instruction, and does not decode
    plate|pre|bookmark ADDRESS TEXT    with \\n for a line feed
Only the last three kinds are printed. Calls fail as the real ones do: with None, False or an exception.
"""
import runpy
import sys
from types import SimpleNamespace as Namespace

BADADDR = 2**64 - 1
functions, calls, data, comments, bookmarks = {}, {}, {}, {"plate": {}, "pre": {}}, []
for line in open(sys.argv[1], encoding="utf-8").read().splitlines():
    kind, first, rest = line.split(" ", 2)
    if kind == "program":
        name, base = first, int(rest.split()[0], 16)
        page = open(rest.split()[1], "rb").read(4096)
    elif kind == "function":
        bounds = [int(word, 16) for word in rest.split()]
        functions[bounds[0]] = (first.replace("FUN_", "sub_"), list(zip(bounds[::2], bounds[1::2])))
    elif kind in ("call", "data"):
        (calls if kind == "call" else data)[int(first, 16)] = int(rest, 16)
    elif kind == "bookmark":
        bookmarks.append((int(first, 16), rest))
    else:
        comments[kind][int(first, 16)] = rest.replace("\\n", "\n")


def set_comment(kind, address, text):
    if is_mapped(address):
        comments[kind][get_item_head(address)] = text[:1024]
    return is_mapped(address)


def is_mapped(address):
    if not 0 <= address <= BADADDR:
        raise TypeError("argument 1 of type 'ea_t'")
    return base <= address < base + 0x100000


def get_item_head(address):
    items = {**calls, **data} if is_mapped(address) else {}
    return next((at for at, end in items.items() if at <= address < end), address)


def get_bytes(address, size):
    is_loaded = is_mapped(address) and 0 < size <= base + len(page) - address
    return page[address - base :][:size] if is_loaded else None


def decode(address):
    return Namespace(ea=address) if is_mapped(address) and get_item_head(address) not in data else None


def is_call_insn(instruction):
    if isinstance(instruction, int):
        instruction = decode(instruction)
    if instruction is None:
        raise ValueError("invalid null reference in method 'is_call_insn', argument 1 of type 'insn_t const &'")
    return instruction.ea in calls


def put_bookmark(address, line, x, y, slot, text):
    assert text and slot <= len(bookmarks)
    bookmarks[slot : slot + 1] = [(address, text)]


def get_func(address):
    for entry, (_, chunks) in functions.items():
        if any(start <= address < end for start, end in chunks):
            return Namespace(start_ea=entry)


is_pe = page[:2] == b"MZ"
sys.modules.update(
    ida_funcs=Namespace(get_func=get_func),
    ida_ida=Namespace(inf_get_min_ea=lambda: base + 4096 * is_pe),
    ida_idp=Namespace(is_call_insn=is_call_insn),
    ida_kernwin=Namespace(get_place_class_id={"idaplace_t": 1}.get, get_place_class_template={1: "place"}.get),
    ida_moves=Namespace(
        lochist_entry_t=lambda: Namespace(set_place=lambda place: None),
        bookmarks_t=Namespace(erase=lambda location, slot, data: bookmarks.pop(slot)),
    ),
    ida_nalt=Namespace(get_imagebase=lambda: base, get_root_filename=lambda: name),
    idautils=Namespace(
        Functions=lambda: sorted(functions),
        DecodeInstruction=decode,
        Chunks=lambda entry: functions[entry][1],
        Heads=lambda: list(comments["pre"]),
        peutils_t=lambda: Namespace(header=lambda: page[page.index(b"PE\0\0") :] if is_pe else None),
    ),
    idc=Namespace(
        ARGV=sys.argv[2:],
        BADADDR=BADADDR,
        auto_wait=lambda: True,
        is_mapped=is_mapped,
        get_bytes=get_bytes,
        get_segm_name=lambda address: ".text",
        get_func_name=lambda address: functions[address][0],
        get_item_head=get_item_head,
        get_cmt=lambda address, repeatable: comments["pre"].get(address),
        set_cmt=lambda address, text, repeatable: set_comment("pre", address, text),
        get_func_cmt=lambda address, repeatable: comments["plate"].get(address, ""),
        set_func_cmt=lambda address, text, repeatable: bool(get_func(address))
        and set_comment("plate", get_func(address).start_ea, text),
        get_bookmark=lambda slot: bookmarks[slot][0] if slot < len(bookmarks) else BADADDR,
        get_bookmark_desc=lambda slot: bookmarks[slot][1] if slot < len(bookmarks) else None,
        put_bookmark=put_bookmark,
    ),
)
sys.stdout = sys.stderr
runpy.run_path(sys.argv[2], run_name="__main__")
for kind, entries in [("bookmark", bookmarks)] + [(kind, texts.items()) for kind, texts in comments.items()]:
    for address, text in sorted(entries):
        if text:
            print(kind, "%x" % address, text.replace("\n", "\\n"), file=sys.__stdout__)
