// Naming a PE's imports from its filled-in table.
//
// A packer fills the table itself, and leaves no list of names. But each slot now holds the address of
// another module's export, and that module says what it is called. If the words at 0x5000 are kernel32's
// Sleep, kernel32's ExitProcess, user32's GetDC and 0, two descriptors are made: kernel32 at 0x5000 with two
// names, and user32 at 0x5008 with one. The module's own descriptors are copied
// if they still have their names.
#include "snapshot.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/base/rank.h"

enum {
    DESCRIPTOR_BYTES = 20,
    HINT_BYTES = 2, // before each name
    LONGEST_NAME = 4096,
    MOST_DESCRIPTORS = 4096,
    MOST_EXPORTS = 65536,
    MOST_DIRECTORY_BYTES = 16 << 20,
};

struct export
{
    uint64_t address;
    const char *name;    // or NULL
    const char *forward; // the name in another module that it stands for, or NULL
    uint32_t ordinal;
    const struct ps_seen_module *module;
};

struct exports {
    struct export *items; // by address, with the best name last
    size_t count, capacity;
    struct ps_buffer *directories; // one for each module; they hold the names
};

struct slot {
    uint64_t rva;
    const struct export *export;
};

struct slots {
    struct slot *items;
    size_t count, capacity;
};

struct import {
    uint64_t rva;
    const char *module, *name; // without a name, the ordinal counts
    uint16_t ordinal;
};

struct imports {
    struct import *items;
    size_t count, capacity;
};

static void add_import(struct imports *imports, struct import import)
{
    imports->items = ps_grow(imports->items, &imports->capacity, imports->count + 1, sizeof import);
    imports->items[imports->count++] = import;
}

// Linkers keep the three arrays and the names within the directory, so one read gets them all.
static void read_exports(struct exports *exports, const struct ps_snapshot *snapshot, size_t index)
{
    const struct ps_seen_module *module = snapshot->neighbours[index];
    const struct ps_pe_directory *place = &module->headers.directories[PS_PE_EXPORTS];
    if (module == snapshot->module || module->headers.bits != snapshot->module->headers.bits || !place->rva)
        return;
    struct ps_buffer *directory = &exports->directories[index];
    const size_t size = PS_MIN(place->size, MOST_DIRECTORY_BYTES);
    directory->length = snapshot->memory.read(snapshot->memory.handle, module->base + place->rva,
                                              ps_buffer_reserve(directory, size), size);
    ps_buffer_string(directory);
    const uint64_t first_ordinal = ps_bytes_get(directory, 16, 32);
    const size_t count = (size_t)PS_MIN(ps_bytes_get(directory, 20, 32), MOST_EXPORTS);
    const uint64_t name_count = PS_MIN(ps_bytes_get(directory, 24, 32), MOST_EXPORTS);
    const uint64_t addresses = ps_bytes_get(directory, 28, 32) - place->rva;
    const uint64_t names = ps_bytes_get(directory, 32, 32) - place->rva;
    const uint64_t ordinals = ps_bytes_get(directory, 36, 32) - place->rva;

    exports->items =
        ps_grow(exports->items, &exports->capacity, exports->count + count + 1, sizeof(struct export));
    struct export *items = exports->items + exports->count;
    exports->count += count;
    for (size_t i = 0; i < count; i++) {
        const uint64_t rva = ps_bytes_get(directory, addresses + 4 * i, 32);
        items[i] = (struct export){rva ? module->base + rva : 0, .ordinal = (uint32_t)(first_ordinal + i),
                                   .module = module};
        // One that points into the directory is a forwarder's text, such as NTDLL.RtlAllocateHeap.
        const char *dot =
            rva - place->rva < directory->length ? strrchr(directory->bytes + (rva - place->rva), '.') : NULL;
        items[i].forward = dot ? dot + 1 : NULL;
    }
    for (uint64_t i = 0; i < name_count; i++) {
        const uint64_t item = ps_bytes_get(directory, ordinals + 2 * i, 16);
        const uint64_t name = ps_bytes_get(directory, names + 4 * i, 32) - place->rva;
        if (item < count && name < directory->length)
            items[item].name = directory->bytes + name;
    }
}

// Programmers write malloc and NtClose, not their aliases _o_malloc and ZwClose.
static size_t merit(const struct export *export)
{
    if (!export->name)
        return 0;
    return SIZE_MAX - strlen(export->name) - (strncmp(export->name, "Zw", 2) == 0);
}

static int compare_exports(const void *left, const void *right)
{
    const struct export *a = left, *b = right;
    if (a->address != b->address)
        return PS_COMPARE(a->address, b->address);
    return merit(a) != merit(b) ? PS_COMPARE(merit(a), merit(b)) : PS_COMPARE(b->ordinal, a->ordinal);
}

static const struct export *export_at(const struct exports *exports, uint64_t address)
{
    const size_t rank = address ? PS_RANK(exports->items, exports->count, address, address) : 0;
    return rank && exports->items[rank - 1].address == address ? &exports->items[rank - 1] : NULL;
}

// Any word may equal an export's address by chance, but a slot lies beside another or beside the 0 that ends
// a list.
static struct slots find_slots(const struct ps_snapshot *snapshot, const struct exports *exports)
{
    const struct ps_headers *headers = &snapshot->module->headers;
    const uint32_t bits = headers->bits, width = bits / 8;
    struct slots slots = {0};
    for (uint64_t rva = headers->segments[0].rva; rva < headers->size && slots.count < PS_MAX_IMPORTS;
         rva += 4) {
        const struct export *export = export_at(exports, ps_bytes_get(&snapshot->bytes, rva, bits));
        if (!export)
            continue;
        const uint64_t before = ps_bytes_get(&snapshot->bytes, rva - width, bits);
        const uint64_t after = ps_bytes_get(&snapshot->bytes, rva + width, bits);
        if (before && after && !export_at(exports, before) && !export_at(exports, after))
            continue;
        slots.items = ps_grow(slots.items, &slots.capacity, slots.count + 1, sizeof *slots.items);
        slots.items[slots.count++] = (struct slot){rva, export};
    }
    return slots;
}

// A slot for kernel32's HeapAlloc holds ntdll's RtlAllocateHeap. Its neighbour shows which module was meant.
static void undo_forwarding(struct slot *slot, const struct slot *neighbour, const struct exports *exports)
{
    const struct ps_seen_module *module = neighbour->export->module;
    const uint64_t distance = PS_MAX(slot->rva, neighbour->rva) - PS_MIN(slot->rva, neighbour->rva);
    if (slot->export->module == module || !slot->export->name || distance != module->headers.bits / 8)
        return;
    // Forwarders lie in their module's directory.
    const uint64_t start = module->base + module->headers.directories[PS_PE_EXPORTS].rva;
    for (size_t i = PS_RANK(exports->items, exports->count, address, start);
         i < exports->count && exports->items[i].forward; i++) {
        if (exports->items[i].module == module &&
            strcmp(exports->items[i].forward, slot->export->name) == 0) {
            slot->export = &exports->items[i];
            return;
        }
    }
}

// Returns the string at `rva`, or NULL. Damaged entries may all share one, so their total has a budget.
static const char *name_at(const struct ps_buffer *bytes, uint64_t rva, size_t *budget)
{
    struct ps_cursor cursor = ps_cursor_of(bytes->bytes, bytes->length);
    ps_cursor_seek(&cursor, rva);
    const struct ps_text name = ps_cursor_string(&cursor, PS_MIN(*budget, LONGEST_NAME));
    *budget -= name.length;
    return name.length > 0 ? name.bytes : NULL;
}

// Adds the imports that the module's own descriptors name, and says whether all of them have a list of names.
static bool add_declared(const struct ps_snapshot *snapshot, struct imports *imports)
{
    const struct ps_buffer *bytes = &snapshot->bytes;
    const uint32_t bits = snapshot->module->headers.bits;
    uint64_t at = snapshot->module->headers.directories[PS_PE_IMPORTS].rva;
    size_t budget = bytes->length;
    bool are_all_named = true;
    for (size_t i = 0; at && i < MOST_DESCRIPTORS && ps_bytes_get(bytes, at + 16, 32);
         i++, at += DESCRIPTOR_BYTES) {
        const uint64_t names = ps_bytes_get(bytes, at, 32), slots = ps_bytes_get(bytes, at + 16, 32);
        const char *module = name_at(bytes, ps_bytes_get(bytes, at + 12, 32), &budget);
        if (!module || !names || names == slots) {
            are_all_named = false;
            continue;
        }
        for (uint64_t offset = 0, entry;
             imports->count < PS_MAX_IMPORTS && (entry = ps_bytes_get(bytes, names + offset, bits));
             offset += bits / 8)
            add_import(imports,
                       (struct import){slots + offset, module, name_at(bytes, entry + HINT_BYTES, &budget),
                                       (uint16_t)entry});
    }
    return are_all_named;
}

static void add_found(const struct ps_snapshot *snapshot, const struct exports *exports,
                      struct imports *imports)
{
    const struct slots slots = find_slots(snapshot, exports);
    for (size_t i = 1; i < slots.count; i++)
        undo_forwarding(&slots.items[i], &slots.items[i - 1], exports);
    for (size_t i = slots.count; i-- > 1;)
        undo_forwarding(&slots.items[i - 1], &slots.items[i], exports);
    for (size_t i = 0; i < slots.count; i++) {
        const struct export *export = slots.items[i].export;
        add_import(imports, (struct import){slots.items[i].rva, export->module->name, export->name,
                                            (uint16_t) export->ordinal});
    }
    free(slots.items);
}

// Returns the end of the neighbouring imports, from `first` on, that lead into one module.
static size_t end_of_run(const struct imports *imports, size_t first, uint32_t width)
{
    const struct import *items = imports->items;
    size_t end = first + 1;
    while (end < imports->count && items[end].rva == items[end - 1].rva + width &&
           items[end].module == items[first].module)
        end++;
    return end;
}

static void add_name(struct ps_buffer *table, const char *name)
{
    ps_buffer_add_string(table, name);
    ps_bytes_add(table, table->length % 2 ? 8 : 16, 0);
}

// Fills the descriptor at `descriptor`, and leaves the slots as a file would have them.
static void add_run(struct ps_snapshot *snapshot, struct ps_buffer *table, size_t descriptor,
                    const struct import *run, size_t count)
{
    const uint32_t bits = snapshot->module->headers.bits;
    const uint64_t table_rva = snapshot->bytes.length;
    while (table->length % 8 != 0)
        ps_buffer_add_byte(table, 0);
    const size_t list = table->length;
    for (size_t i = 0; i <= count; i++)
        ps_bytes_add(table, bits, 0);
    ps_bytes_set(table, descriptor, 32, table_rva + list);
    ps_bytes_set(table, descriptor + 12, 32, table_rva + table->length);
    ps_bytes_set(table, descriptor + 16, 32, run->rva);
    add_name(table, run->module);
    for (size_t i = 0; i < count; i++) {
        uint64_t entry = UINT64_C(1) << (bits - 1) | run[i].ordinal;
        if (run[i].name) {
            entry = table_rva + table->length;
            ps_bytes_add(table, 8 * HINT_BYTES, 0);
            add_name(table, run[i].name);
        }
        ps_bytes_set(table, list + i * bits / 8, bits, entry);
        ps_bytes_set(&snapshot->bytes, run[i].rva, bits, entry);
    }
}

static struct ps_buffer make_table(struct ps_snapshot *snapshot, const struct imports *imports,
                                   uint32_t *descriptor_bytes)
{
    const uint32_t width = snapshot->module->headers.bits / 8;
    struct ps_buffer table = {0};
    *descriptor_bytes = DESCRIPTOR_BYTES; // an empty one ends the list
    for (size_t first = 0; first < imports->count; first = end_of_run(imports, first, width))
        *descriptor_bytes += DESCRIPTOR_BYTES;
    while (table.length < *descriptor_bytes)
        ps_buffer_add_byte(&table, 0);
    for (size_t first = 0, end, descriptor = 0; first < imports->count;
         first = end, descriptor += DESCRIPTOR_BYTES) {
        end = end_of_run(imports, first, width);
        add_run(snapshot, &table, descriptor, imports->items + first, end - first);
    }
    return table;
}

struct ps_buffer ps_snapshot_imports(struct ps_snapshot *snapshot, uint32_t *descriptor_bytes)
{
    // In an ordinary module, any other word that holds an export's address is a variable, and may change.
    struct imports imports = {0};
    ps_buffer_string(&snapshot->bytes);
    if (add_declared(snapshot, &imports) && !snapshot->is_unpacked) {
        free(imports.items);
        return (struct ps_buffer){0};
    }
    struct exports exports = {.directories = ps_alloc(snapshot->neighbour_count, sizeof(struct ps_buffer))};
    for (size_t i = 0; i < snapshot->neighbour_count; i++)
        read_exports(&exports, snapshot, i);
    ps_sort(exports.items, exports.count, sizeof *exports.items, compare_exports);
    add_found(snapshot, &exports, &imports);
    const struct ps_buffer table = make_table(snapshot, &imports, descriptor_bytes);
    for (size_t i = 0; i < snapshot->neighbour_count; i++)
        ps_buffer_free(&exports.directories[i]);
    free(exports.directories);
    free(exports.items);
    free(imports.items);
    return table;
}
