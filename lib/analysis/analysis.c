// Cutting an image into parts, and making each once.
#include "profstream/analysis/analysis.h"

#include "profstream/analysis/discover.h"
#include "profstream/base/alloc.h"
#include "profstream/base/memo.h"
#include "profstream/base/rank.h"
#include "profstream/image/unwind_tables.h"

#include <pthread.h>
#include <stdatomic.h>

struct ps_image_parts {
    // A slot stands for the addresses that have the same section, and the same number of records before them.
    _Atomic(struct ps_image_part *) *by_slot;
    atomic_bool has_exports;

    pthread_mutex_t lock; // held while anything is made
    struct ps_image_part **made;
    size_t made_count, made_capacity;
    uint32_t function_count;
    struct ps_memo exports; // the index of each name's symbol
    struct ps_functions listed;
    struct ps_unwind_tables *tables;
    void (*rename)(struct ps_function *);
    struct ps_error failure; // of the first part that failed
};

static struct ps_analysis *create(const struct ps_image *image)
{
    struct ps_analysis *analysis = ps_alloc(1, sizeof *analysis);
    *analysis = (struct ps_analysis){image, .parts = ps_alloc(1, sizeof *analysis->parts)};
    pthread_mutex_init(&analysis->parts->lock, NULL);
    return analysis;
}

static struct ps_image_part *add_part(struct ps_image_parts *parts, struct ps_functions functions,
                                      struct ps_code *code)
{
    for (size_t i = 0; i < functions.count; i++) {
        struct ps_function *function = &functions.items[i];
        function->id = parts->function_count++;
        function->size = ps_functions_end(&functions, function) - function->start;
        function->is_pointed_to = function->is_taken = true;
        if (parts->rename)
            parts->rename(function);
    }
    struct ps_image_part *part = ps_alloc(1, sizeof *part);
    *part = (struct ps_image_part){functions, code, ps_alloc(functions.count, sizeof *part->frames)};
    parts->made =
        ps_grow(parts->made, &parts->made_capacity, parts->made_count + 1, sizeof(struct ps_image_part *));
    return parts->made[parts->made_count++] = part;
}

struct ps_analysis *ps_analysis_of_whole(const struct ps_image *image, struct ps_functions functions,
                                         struct ps_code *code)
{
    struct ps_analysis *analysis = create(image);
    analysis->whole = add_part(analysis->parts, functions, code);
    return analysis;
}

// Says whether `va` lies in a stretch that no record describes, and that is more than padding or a few stubs.
static bool is_left_out(const struct ps_image *image, struct ps_unwind_tables *tables,
                        const struct ps_section *section, uint64_t va)
{
    enum { LONGEST_PADDING = 64 };
    const size_t next = ps_unwind_records_up_to(image, va);
    if (next == 0)
        return true;
    const uint64_t start =
        image->base + image->records[next - 1].rva + ps_unwind_tables_function_size(tables, next - 1);
    const uint64_t end =
        next < image->record_count ? image->base + image->records[next].rva : section->va + section->size;
    return va >= start && end - start > LONGEST_PADDING &&
           strncmp(section->name, ".plt", strlen(".plt")) != 0;
}

// A program that was built without tables still has them for its start-up code and the libraries that were
// linked in. So this tries places all over the code. More may be left out of a library, where it is usually
// assembly, and of 64-bit Windows code, where it can only be leaves.
bool ps_analysis_can_wait(const struct ps_image *image)
{
    enum { PLACES = 64 };
    ps_image_read_tables(image);
    uint64_t code_bytes = 0, passed = 0, left_out = 0, place = 0;
    for (size_t i = 0; i < image->section_count; i++)
        code_bytes += image->sections[i].is_executable ? image->sections[i].size : 0;
    struct ps_unwind_tables *tables = ps_unwind_tables_open(image);
    for (size_t i = 0; i < image->section_count; i++) {
        const struct ps_section *section = &image->sections[i];
        const uint64_t size = section->is_executable ? section->size : 0;
        for (; place < PLACES && place * code_bytes / PLACES < passed + size; place++)
            left_out +=
                is_left_out(image, tables, section, section->va + place * code_bytes / PLACES - passed);
        passed += size;
    }
    ps_unwind_tables_close(tables);
    const bool is_lenient = image->is_library || (image->format == PS_IMAGE_PE && image->bits == 64);
    return left_out <= (is_lenient ? PLACES / 3 : PLACES / 12);
}

struct ps_analysis *ps_analysis_on_demand(const struct ps_image *image, struct ps_functions listed,
                                          void (*rename)(struct ps_function *), const struct ps_error *error)
{
    struct ps_analysis *analysis = create(image);
    struct ps_image_parts *parts = analysis->parts;
    parts->by_slot = ps_alloc(image->section_count + image->record_count, sizeof *parts->by_slot);
    parts->listed = listed;
    parts->tables = ps_unwind_tables_open(image);
    parts->rename = rename;
    parts->failure.warn = error->warn;
    return analysis;
}

void ps_analysis_destroy(struct ps_analysis *analysis)
{
    if (!analysis)
        return;
    struct ps_image_parts *parts = analysis->parts;
    for (size_t i = 0; i < parts->made_count; i++) {
        struct ps_image_part *part = parts->made[i];
        for (size_t j = 0; j < part->functions.count; j++)
            free(part->frames[j]);
        free(part->frames);
        ps_code_destroy(part->code);
        ps_functions_free(&part->functions);
        free(part);
    }
    free(parts->made);
    free(parts->by_slot);
    ps_memo_free(&parts->exports);
    ps_functions_free(&parts->listed);
    ps_unwind_tables_close(parts->tables);
    pthread_mutex_destroy(&parts->lock);
    free(parts);
    free(analysis);
}

// A part starts with each record of a function, unless that is inside a listed one.
static bool starts_part(const struct ps_analysis *analysis, size_t record)
{
    const uint64_t va = analysis->image->base + analysis->image->records[record].rva;
    const struct ps_function *holder = ps_functions_at(&analysis->parts->listed, va);
    return (!holder || holder->start == va) &&
           ps_unwind_tables_function_size(analysis->parts->tables, record) > 0;
}

static struct ps_code_span span_around(const struct ps_analysis *analysis, const struct ps_section *section,
                                       uint64_t va)
{
    const struct ps_image *image = analysis->image;
    const size_t next = ps_unwind_records_up_to(image, va);
    struct ps_code_span span = {section->va, section->va + section->size};
    for (size_t i = next; i-- > 0 && image->base + image->records[i].rva > span.start;)
        if (starts_part(analysis, i))
            span.start = image->base + image->records[i].rva;
    for (size_t i = next; i < image->record_count && image->base + image->records[i].rva < span.end; i++)
        if (starts_part(analysis, i))
            span.end = image->base + image->records[i].rva;
    return span;
}

static struct ps_functions listed_in(const struct ps_functions *listed, struct ps_code_span span)
{
    const size_t first = span.start ? PS_RANK(listed->items, listed->count, start, span.start - 1) : 0;
    const size_t count = PS_RANK(listed->items, listed->count, start, span.end - 1) - first;
    struct ps_functions copy = {ps_alloc(count, sizeof *copy.items), count, count};
    for (size_t i = 0; i < count; i++) {
        struct ps_function *function = &copy.items[i];
        *function = listed->items[first + i];
        function->size = PS_MIN(function->size, span.end - function->start);
        function->name = function->name ? ps_text_copy(ps_text_of(function->name)) : NULL;
        function->symbol = function->symbol ? ps_text_copy(ps_text_of(function->symbol)) : NULL;
    }
    return copy;
}

static _Atomic(struct ps_image_part *) *slot_of(const struct ps_analysis *analysis,
                                                const struct ps_section *section, uint64_t va)
{
    const struct ps_image *image = analysis->image;
    return &analysis->parts
                ->by_slot[(size_t)(section - image->sections) + ps_unwind_records_up_to(image, va)];
}

static void make_part(const struct ps_analysis *analysis, const struct ps_section *section, uint64_t va)
{
    struct ps_image_parts *parts = analysis->parts;
    const struct ps_code_span span = span_around(analysis, section, va);
    struct ps_functions functions = listed_in(&parts->listed, span);
    const bool has_warned = parts->failure.message[0];
    struct ps_code *code =
        ps_discover_span(analysis->image, parts->tables, span, &functions, &parts->failure);
    if (!code && !has_warned)
        ps_warn(&parts->failure, "%s", parts->failure.message);
    struct ps_image_part *part = add_part(parts, functions, code);
    _Atomic(struct ps_image_part *) *last = slot_of(analysis, section, span.end - 1);
    for (_Atomic(struct ps_image_part *) *slot = slot_of(analysis, section, span.start); slot <= last; slot++)
        *slot = part;
}

const struct ps_image_part *ps_analysis_part_at(const struct ps_analysis *analysis, uint64_t va)
{
    static const struct ps_image_part empty;
    if (analysis->whole)
        return analysis->whole;
    const struct ps_section *section = ps_image_section_at(analysis->image, va);
    if (!section)
        return &empty;
    _Atomic(struct ps_image_part *) *slot = slot_of(analysis, section, va);
    if (!*slot) {
        pthread_mutex_lock(&analysis->parts->lock);
        if (!*slot)
            make_part(analysis, section, va);
        pthread_mutex_unlock(&analysis->parts->lock);
    }
    return *slot;
}

// Of several versions of a name, the last holds.
static void index_exports(const struct ps_image *image, struct ps_image_parts *parts)
{
    pthread_mutex_lock(&parts->lock);
    for (size_t i = parts->has_exports ? 0 : image->symbol_count; i-- > 0;) {
        const struct ps_symbol *symbol = &image->symbols[i];
        if (!symbol->is_exported || !symbol->name)
            continue;
        const uint64_t hash = ps_hash(ps_text_of(symbol->name));
        if (ps_memo_find(&parts->exports, hash) == PS_NO_ID)
            ps_memo_add(&parts->exports, hash, (uint32_t)i);
    }
    parts->has_exports = true;
    pthread_mutex_unlock(&parts->lock);
}

const struct ps_function *ps_analysis_export(const struct ps_analysis *analysis, const char *name)
{
    if (!name)
        return NULL;
    if (!analysis->parts->has_exports)
        index_exports(analysis->image, analysis->parts);
    const uint32_t index = ps_memo_find(&analysis->parts->exports, ps_hash(ps_text_of(name)));
    return index == PS_NO_ID ? NULL : ps_analysis_function_at(analysis, analysis->image->symbols[index].va);
}
