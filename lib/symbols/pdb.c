// Reading the functions of a PDB.
//
// A PDB is a set of numbered streams. Each object file has one, with a record for each of its functions among
// those for every variable and inlined call. Printing them all takes seconds for one DLL, so llvm-pdbutil is
// asked three small questions instead:
//
//     1. the headers, for the GUID, the age and each object file's stream:   object 82 is stream 95
//     2. the global index, which has every function, private ones too:       time_new is in 82, at 141828
//     3. the few bytes of each such record that say where its code is:       section 1, offset 40240, size
//     741
//
// The second answer also has the public symbols. They name the functions of objects that were built without
// debug information, and are all that a stripped PDB has.
#include "pdb.h"

#include "pdbutil.h"
#include "profstream/base/alloc.h"
#include "profstream/image/identity.h"

#include <inttypes.h>

enum {
    DBI_AGE_AT = 8,
    INFO_GUID_AT = 12,
    OBJECT_STREAM_AT = 34,
    OBJECT_HEADER_BYTES = 64,
    NO_STREAM = 0xffff,

    // In an S_GPROC32 or S_LPROC32 record.
    PROCEDURE_SIZE_AT = 16,
    PROCEDURE_OFFSET_AT = 32,
    PROCEDURE_BYTES = 38,
};

struct numbers {
    uint32_t *items;
    size_t count, capacity;
};

struct pdb {
    const char *path;
    const struct ps_image *image;
    struct ps_error *error;
    struct numbers streams;  // by object file
    struct numbers sections; // their RVAs
    struct ps_buffer index;  // the second answer
    struct ps_buffer output, range;
};

static void append(struct numbers *numbers, uint32_t value)
{
    numbers->items = ps_grow(numbers->items, &numbers->capacity, numbers->count + 1, sizeof value);
    numbers->items[numbers->count++] = value;
}

static struct ps_cursor next_range(struct pdb *pdb, struct ps_text *output)
{
    const bool is_whole = ps_pdbutil_next_range(output, &pdb->range);
    return ps_cursor_of(pdb->range.bytes, is_whole ? pdb->range.length : 0);
}

// Installers such as conda shorten a path in place, which leaves NULs before the next object's header. A
// header's first word may be zero too, but then its second is a section's number, and a name follows it.
static bool is_at_padding(struct ps_cursor ahead)
{
    const uint32_t first = ps_cursor_u32(&ahead), second = ps_cursor_u32(&ahead);
    ps_cursor_take(&ahead, OBJECT_HEADER_BYTES - 2 * sizeof(uint32_t));
    const bool has_name = ps_cursor_u8(&ahead) != 0;
    return !ahead.failed && first == 0 && (second == 0 || !has_name);
}

static void read_objects(struct pdb *pdb, struct ps_cursor objects)
{
    while (ps_cursor_left(&objects) >= OBJECT_HEADER_BYTES) {
        ps_cursor_take(&objects, OBJECT_STREAM_AT);
        append(&pdb->streams, ps_cursor_u16(&objects));
        ps_cursor_take(&objects, OBJECT_HEADER_BYTES - OBJECT_STREAM_AT - sizeof(uint16_t));
        ps_cursor_string(&objects, objects.size); // its name
        ps_cursor_string(&objects, objects.size); // its library
        ps_cursor_take(&objects, ps_cursor_left(&objects) % sizeof(uint32_t));
        while (is_at_padding(objects))
            ps_cursor_u32(&objects);
    }
}

// The age that counts is the DBI stream's. The other one goes up whenever a tool adds to the PDB.
static bool read_headers(struct pdb *pdb, const char *wanted_id)
{
    if (!ps_pdbutil_run(pdb->path, "bytes", ps_text_of("--stream-data=1:0@28,3:0@12 --modi"), &pdb->output,
                        pdb->error))
        return false;
    struct ps_text output = ps_buffer_text(&pdb->output);
    struct ps_buffer id = {0};
    struct ps_cursor info = next_range(pdb, &output);
    ps_cursor_seek(&info, INFO_GUID_AT);
    ps_guid_format(&id, &info);
    struct ps_cursor dbi = next_range(pdb, &output);
    ps_cursor_seek(&dbi, DBI_AGE_AT);
    ps_buffer_format(&id, "%" PRIX32, ps_cursor_u32(&dbi));
    bool ok = !info.failed && !dbi.failed;
    if (!ok)
        ps_fail(pdb->error, "llvm-pdbutil cannot read it: it is cut short, or is no PDB of native code");
    else if (!ps_text_is_nocase(ps_buffer_text(&id), wanted_id))
        ok = ps_fail(pdb->error, "is of another build: its GUID and age are %s, and %s needs %s",
                     ps_buffer_string(&id), pdb->image->path, wanted_id);
    ps_buffer_free(&id);
    read_objects(pdb, next_range(pdb, &output));
    return ok;
}

static bool read_index(struct pdb *pdb)
{
    if (!ps_pdbutil_run(pdb->path, "dump", ps_text_of("--globals --publics --section-headers"), &pdb->index,
                        pdb->error))
        return false;
    struct ps_text rest = ps_buffer_text(&pdb->index);
    bool is_original = false;
    for (struct ps_text line; ps_text_split(&rest, '\n', &line);) {
        uint64_t rva = 0;
        is_original |= ps_text_is(ps_text_trim(line), "Original Section Headers");
        if (!ps_text_hex(ps_text_word(&line), &rva) || !ps_text_is(ps_text_trim(line), "virtual address"))
            continue;
        if (is_original)
            return ps_fail(pdb->error, "its code was rearranged after linking, and OMAP tables are not read");
        append(&pdb->sections, (uint32_t)rva);
    }
    return pdb->sections.count > 0 || ps_fail(pdb->error, "llvm-pdbutil finds no sections in it");
}

static bool add_function(struct pdb *pdb, struct ps_functions *table, uint64_t section, uint64_t offset,
                         uint64_t size, struct ps_text name)
{
    if (section == 0 || section > pdb->sections.count)
        return true;
    const uint64_t va = pdb->image->base + pdb->sections.items[section - 1] + offset;
    const struct ps_section *holder = ps_image_section_at(pdb->image, va);
    return !holder || !holder->is_executable ||
           ps_functions_add(table, va, PS_MIN(size, holder->va + holder->size - va), name, pdb->error);
}

// Takes the index's next function, and says where its record is.
static bool next_procedure(const struct pdb *pdb, struct ps_text *index, struct ps_text *name,
                           uint32_t *stream, uint64_t *offset)
{
    for (struct ps_pdbutil_record record; ps_pdbutil_next_record(index, &record);) {
        uint64_t object = 0;
        if ((ps_text_is(record.kind, "S_PROCREF") || ps_text_is(record.kind, "S_LPROCREF")) &&
            ps_text_decimal(ps_pdbutil_field(&record, "module"), &object) &&
            ps_text_decimal(ps_pdbutil_field(&record, "offset"), offset) && object > 0 &&
            object <= pdb->streams.count && pdb->streams.items[object - 1] != NO_STREAM) {
            *name = record.name;
            *stream = pdb->streams.items[object - 1];
            return true;
        }
    }
    return false;
}

static bool is_procedure(uint16_t kind)
{
    enum { S_LPROC32 = 0x110f, S_GPROC32 = 0x1110, S_LPROC32_ID = 0x1146, S_GPROC32_ID = 0x1147 };
    return kind == S_LPROC32 || kind == S_GPROC32 || kind == S_LPROC32_ID || kind == S_GPROC32_ID;
}

static bool request_procedures(struct pdb *pdb)
{
    struct ps_buffer options = {0};
    struct ps_text index = ps_buffer_text(&pdb->index), name;
    uint32_t stream = 0;
    for (uint64_t offset = 0; next_procedure(pdb, &index, &name, &stream, &offset);)
        ps_buffer_format(&options, "--stream-data=%" PRIu32 ":%" PRIu64 "@%d\n", stream, offset,
                         PROCEDURE_BYTES);
    const bool ok = options.length == 0 ||
                    ps_pdbutil_run(pdb->path, "bytes", ps_buffer_text(&options), &pdb->output, pdb->error);
    ps_buffer_free(&options);
    return ok;
}

static bool add_procedures(struct pdb *pdb, struct ps_functions *table)
{
    struct ps_text index = ps_buffer_text(&pdb->index), output = ps_buffer_text(&pdb->output), name;
    uint32_t stream = 0;
    size_t lost = 0;
    for (uint64_t place = 0; next_procedure(pdb, &index, &name, &stream, &place);) {
        struct ps_cursor record = next_range(pdb, &output);
        ps_cursor_u16(&record); // its length
        const uint16_t kind = ps_cursor_u16(&record);
        ps_cursor_seek(&record, PROCEDURE_SIZE_AT);
        const uint32_t size = ps_cursor_u32(&record);
        ps_cursor_seek(&record, PROCEDURE_OFFSET_AT);
        const uint32_t offset = ps_cursor_u32(&record);
        const uint16_t section = ps_cursor_u16(&record);
        if (record.failed || !is_procedure(kind))
            lost++;
        else if (!add_function(pdb, table, section, offset, size, name))
            return false;
    }
    if (lost > 0)
        ps_warn(pdb->error, "%s: is damaged: %zu functions are not where its index says", pdb->path, lost);
    ps_functions_sort(table);
    return true;
}

// 32-bit code has _name, _name@8 or @name@8 for a C function, by its calling convention.
static struct ps_text undecorate(const struct pdb *pdb, struct ps_text name)
{
    if (pdb->image->bits != 32 || !(ps_text_skip(&name, "_") || ps_text_skip(&name, "@")))
        return name;
    const char *at = ps_text_find_last(name, "@");
    uint64_t size = 0;
    const bool has_size = at && ps_text_decimal(ps_text_between(at + 1, name.bytes + name.length), &size);
    return has_size ? ps_text_between(name.bytes, at) : name;
}

static bool add_publics(struct pdb *pdb, struct ps_functions *publics)
{
    struct ps_text index = ps_buffer_text(&pdb->index);
    for (struct ps_pdbutil_record record; ps_pdbutil_next_record(&index, &record);) {
        const struct ps_text flags = ps_pdbutil_field(&record, "flags");
        struct ps_text rest = ps_pdbutil_field(&record, "addr"), first = {0};
        uint64_t section = 0, offset = 0;
        if (ps_text_is(record.kind, "S_PUB32") &&
            (ps_text_find(flags, "function") || ps_text_find(flags, "code")) &&
            ps_text_split(&rest, ':', &first) && ps_text_decimal(first, &section) &&
            ps_text_decimal(rest, &offset) &&
            !add_function(pdb, publics, section, offset, 0, undecorate(pdb, record.name)))
            return false;
    }
    ps_functions_sort(publics);
    return true;
}

static bool is_in_no_procedure(const struct ps_function *symbol, const void *procedures)
{
    return !ps_functions_at(procedures, symbol->start);
}

// A C++ function's public name has its parameters, which tell overloads apart.
static bool join_publics(struct pdb *pdb, struct ps_functions *table)
{
    struct ps_functions publics = {0};
    bool ok = add_publics(pdb, &publics);
    for (size_t i = 0; ok && i < publics.count; i++) {
        const struct ps_text name = ps_text_of(publics.items[i].name);
        struct ps_function *procedure = ps_functions_starting(table, publics.items[i].start);
        if (procedure && (ps_text_starts(name, "?") || ps_text_starts(name, "_Z")))
            ok = ps_function_rename(procedure, name, pdb->error);
    }
    ps_functions_keep(&publics, is_in_no_procedure, table);
    return ps_functions_absorb(table, &publics, pdb->error) && ok;
}

bool ps_pdb_read(struct ps_functions *table, const char *path, const struct ps_image *image, const char *id,
                 struct ps_error *error)
{
    struct pdb pdb = {.path = path, .image = image, .error = error};
    const bool ok = read_headers(&pdb, id) && read_index(&pdb) && request_procedures(&pdb) &&
                    add_procedures(&pdb, table) && join_publics(&pdb, table);
    free(pdb.streams.items);
    free(pdb.sections.items);
    ps_buffer_free(&pdb.index);
    ps_buffer_free(&pdb.output);
    ps_buffer_free(&pdb.range);
    return ok || ps_error_place(error, "%s", path);
}
