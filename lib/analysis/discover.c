// Function discovery: completing a table of functions from the map of the code.
//
// Some starts are certain: those in a list or a symbol table, and the targets of calls. They cut the code
// into regions, and a region may hold more functions, which only pointers or tail calls lead to:
//
//     401000  push ebp ... ret    called, so a region starts here
//     40102b  int3 ...            padding
//     401030  push esi ... ret    no jump crosses the padding, and a table points here: a second function
//     401060  sub esp, 8 ...      called, so the next region starts
//
// bounds.c splits each region. Last, a piece that one function branches to is given to that function.
#include "profstream/analysis/discover.h"

#include "bounds.h"
#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"

enum { ENTERED = PS_TRAIT_CALLED | PS_TRAIT_POINTED };

struct regions {
    struct ps_region *items;
    size_t count, capacity;
};

// One inside a listed function would cut it in two, against the list's word.
static bool may_start(const struct ps_image *image, const struct ps_functions *listed, uint64_t va)
{
    const struct ps_function *holder = ps_functions_at(listed, va);
    return (!holder || holder->start == va) && ps_image_is_code(image, va);
}

// Adds the functions that the image itself tells of.
static bool add_declared(struct ps_code *code, struct ps_unwind_tables *tables, struct ps_code_span span,
                         struct ps_functions *table, struct ps_error *error)
{
    const struct ps_image *image = code->image;
    struct ps_functions more = {0};
    bool ok = true;
    for (size_t i = span.start ? PS_RANK(image->symbols, image->symbol_count, va, span.start - 1) : 0;
         ok && i < image->symbol_count && image->symbols[i].va < span.end; i++) {
        const struct ps_symbol *symbol = &image->symbols[i];
        if (symbol->is_exported)
            ps_code_add_traits(code, symbol->va - image->base, PS_TRAIT_POINTED);
        if (may_start(image, table, symbol->va))
            ok = ps_functions_add(&more, symbol->va, symbol->size, ps_text_of(symbol->name), error);
    }
    for (size_t i = span.start ? ps_unwind_records_up_to(image, span.start - 1) : 0;
         ok && i < image->record_count && image->base + image->records[i].rva < span.end; i++) {
        const uint64_t va = image->base + image->records[i].rva;
        const uint32_t size = may_start(image, table, va) ? ps_unwind_tables_function_size(tables, i) : 0;
        if (size > 0)
            ok = ps_functions_add(
                &more, va,
                ps_image_section_at(image, va + size - 1) == ps_image_section_at(image, va) ? size : 0,
                (struct ps_text){0}, error);
    }
    ps_code_add_traits(code, image->entry - image->base, PS_TRAIT_POINTED);
    if (ok && ps_code_section_at(code, image->entry - image->base) && may_start(image, table, image->entry))
        ok = ps_functions_add(&more, image->entry, 0, (struct ps_text){0}, error);
    ok = ps_functions_absorb(table, &more, error) && ok;
    return ok || ps_error_place(error, "%s", image->path);
}

static void open_region(struct regions *regions, struct ps_region region)
{
    struct ps_region *last = regions->count ? &regions->items[regions->count - 1] : NULL;
    if (last && last->end > region.start)
        last->end = region.start;
    if (last && last->start == last->end)
        regions->count--;
    regions->items = ps_grow(regions->items, &regions->capacity, regions->count + 1, sizeof region);
    regions->items[regions->count++] = region;
}

// Returns the mark that stops control just before `rva`, or NULL.
static const struct ps_mark *stop_before(const struct ps_code *code, uint32_t rva)
{
    const size_t next = ps_code_first_mark(code, rva);
    const struct ps_mark *mark = next ? &code->marks[next - 1] : NULL;
    return mark && ps_mark_stops(mark) && ps_mark_end(mark) == rva ? mark : NULL;
}

// Ghidra's size counts a function's distant pieces too. It then ends at no particular place, and may cover
// the start of the next function. Any other call's target within it is a block of its own,
// such as a __finally.
static bool is_past_function(const struct ps_code *code, uint32_t rva, uint32_t listed_end)
{
    const struct ps_mark *stop = rva < listed_end ? stop_before(code, rva) : NULL;
    return rva >= listed_end ||
           (stop && (stop->kind == PS_MARK_PADDING ||
                     (rva % PS_FUNCTION_ALIGNMENT == 0 && !stop_before(code, listed_end))));
}

// A region runs from one certain start to the next: a known function, or a call's target outside any.
static void find_regions(const struct ps_code *code, const struct ps_functions *table,
                         const struct ps_code_section *section, struct regions *regions)
{
    const uint32_t end = section->rva + section->size;
    const uint8_t called = PS_TRAIT_CALLED | PS_TRAIT_INSTRUCTION;
    uint32_t listed_end = 0;
    open_region(regions, (struct ps_region){section->rva, end, 0, false});
    for (uint32_t rva = section->rva; rva < end; rva++) {
        const uint64_t starts =
            ps_eight_traits(&section->traits[rva - section->rva], PS_TRAIT_START | PS_TRAIT_CALLED);
        rva += starts ? (uint32_t)__builtin_ctzll(starts) / 8 : PS_MIN(end - rva, 8) - 1;
        if (!starts)
            continue;
        const uint8_t traits = section->traits[rva - section->rva];
        const struct ps_function *known = ps_functions_starting(table, code->image->base + rva);
        if (known)
            listed_end = known->size ? rva + (uint32_t)PS_MIN(known->size, end - rva) : 0;
        else if ((traits & called) == called && is_past_function(code, rva, listed_end))
            listed_end = 0;
        else
            continue;
        open_region(regions, (struct ps_region){rva, end, listed_end, true});
    }
}

static bool set_extent(const struct ps_code *code, const struct ps_functions *table,
                       struct ps_functions *found, uint32_t start, uint32_t end, struct ps_error *error)
{
    const uint64_t va = code->image->base + start, size = end > start ? end - start : 1;
    struct ps_function *known = ps_functions_starting(table, va);
    if (known)
        known->size = PS_MAX(known->size, size);
    struct ps_function *added = known ? NULL : ps_functions_add(found, va, size, (struct ps_text){0}, error);
    if (added)
        added->is_discovered = true;
    return known || added;
}

static bool split_region(struct ps_bounds *bounds, const struct ps_region *region,
                         const struct ps_functions *table, struct ps_functions *found, struct ps_error *error)
{
    ps_bounds_find(bounds, region);
    uint32_t start = region->start;
    bool is_open = region->has_start;
    for (size_t i = 0; i < bounds->seam_count; i++) {
        const struct ps_seam *seam = &bounds->seams[i];
        if (!seam->is_start)
            continue;
        if (is_open && !set_extent(bounds->code, table, found, start, seam->last_end, error))
            return false;
        start = seam->rva;
        is_open = true;
    }
    return !is_open || set_extent(bounds->code, table, found, start, bounds->last_end, error);
}

static bool name_stub(const struct ps_code *code, struct ps_function *function, struct ps_error *error)
{
    enum { ENDBR_BYTES = 4 };
    const uint64_t rva = function->start - code->image->base;
    const size_t first = ps_code_first_mark(code, rva);
    if (function->name || first == code->mark_count)
        return true;
    const struct ps_mark *mark = &code->marks[first];
    const bool is_stub =
        mark->kind == PS_MARK_JUMP_SLOT &&
        (mark->rva == rva || (code->image->format == PS_IMAGE_ELF && mark->rva == rva + ENDBR_BYTES));
    const struct ps_import *import =
        is_stub ? ps_image_import_at(code->image, code->image->base + mark->target) : NULL;
    return !import || ps_function_rename(function, ps_text_of(import->name), error);
}

static bool has_traits(const struct ps_code *code, const struct ps_function *function, uint8_t traits)
{
    return ps_code_traits(code, function->start - code->image->base) & traits;
}

// Returns the function that `jump` shows `*piece` to be a distant piece of, if it does. No compiler
// enters another function by a conditional jump, or other than at its start.
static const struct ps_function *owner_shown_by(const struct ps_code *code, const struct ps_functions *table,
                                                const struct ps_mark *jump, const struct ps_function **piece)
{
    const uint64_t base = code->image->base;
    const struct ps_function *from = ps_functions_at(table, base + jump->rva);
    const struct ps_function *to = ps_functions_at(table, base + jump->target);
    if (!from || !to || (!from->is_discovered && !to->is_discovered))
        return NULL;
    // With no list to say which is a function, the piece must be both branched to and jump back.
    const bool is_listed = from->is_discovered != to->is_discovered;
    const bool goes_out = is_listed && to->is_discovered;
    *piece = goes_out ? to : from;
    if (has_traits(code, *piece, ENTERED) ||
        !(is_listed || (has_traits(code, from, PS_TRAIT_BRANCHED) && has_traits(code, to, ENTERED))))
        return NULL;
    if (goes_out)
        return jump->kind == PS_MARK_BRANCH ? from : NULL;
    return base + jump->target != to->start ? to : NULL;
}

static void find_owners(const struct ps_code *code, const struct ps_bounds *bounds,
                        struct ps_functions *table)
{
    for (size_t i = 0; i < bounds->far_count; i++) {
        const struct ps_function *piece = NULL,
                                 *owner = owner_shown_by(code, table, &bounds->far_jumps[i], &piece);
        if (owner && !piece->owner)
            table->items[piece - table->items].owner = owner->start;
    }
}

static bool find_functions(struct ps_code *code, struct ps_functions *table, struct ps_error *error)
{
    struct regions regions = {0};
    for (size_t i = 0; i < code->section_count; i++)
        find_regions(code, table, &code->sections[i], &regions);
    struct ps_bounds bounds = ps_bounds_start(code, regions.items, regions.count);
    struct ps_functions found = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < regions.count; i++)
        ok = split_region(&bounds, &regions.items[i], table, &found, error);
    ok = ps_functions_absorb(table, &found, error) && ok;
    for (size_t i = 0; ok && i < table->count; i++)
        ok = name_stub(code, &table->items[i], error);
    find_owners(code, &bounds, table);
    ps_bounds_free(&bounds);
    free(regions.items);
    return ok || ps_error_place(error, "%s", code->image->path);
}

struct ps_code *ps_discover_span(const struct ps_image *image, struct ps_unwind_tables *tables,
                                 struct ps_code_span span, struct ps_functions *table, struct ps_error *error)
{
    struct ps_code *code = ps_code_create(image, span);
    const bool ok = add_declared(code, tables, span, table, error);
    for (size_t i = 0; i < table->count; i++)
        ps_code_add_start(code, table->items[i].start);
    if (ok && ps_code_scan(code, error) && find_functions(code, table, error))
        return code;
    ps_code_destroy(code);
    return NULL;
}

struct ps_code *ps_discover(const struct ps_image *image, struct ps_functions *table, struct ps_error *error)
{
    ps_image_read_tables(image);
    struct ps_unwind_tables *tables = ps_unwind_tables_open(image);
    struct ps_code *code = ps_discover_span(image, tables, PS_WHOLE_IMAGE, table, error);
    ps_unwind_tables_close(tables);
    return code;
}
