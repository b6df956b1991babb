// The modules of the recorded program.
//
// Only the recorder can see that a module runs other code than its file holds. It compares a few bytes of
// memory with the file at addresses that the samples show to be code: an IP, or a stack word that follows a
// call. Each place is looked at once, and all the looking takes a small, fixed share of the time.
#include "module_table.h"

#include "dump/access.h"
#include "dump/dumper.h"
#include "system.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/base/rank.h"

enum {
    HALF_WINDOW = PS_CODE_WINDOW_BYTES / 2,
    PLACE_BYTES = 64,
    PLACE_SLOTS = 4093,
    MOST_WORDS = 16, // of a sample, from the innermost

    // Looking takes one part in TIME_SHARE of the time, and at most BURST_US of that at once.
    TIME_SHARE = 500,
    BURST_US = 4000,

    // A place may be unpacked after it was seen, so all are forgotten now and then.
    MEMORY_US = 2000000,
};

struct loaded {
    uint64_t base;
    struct ps_seen_module *module;
    bool is_dumped, is_reported;
};

struct program {
    struct ps_byte_source memory;
    uint64_t exe_base;
    struct ps_dumper *dumper; // or NULL
    struct loaded *loaded;    // by base
    size_t count, capacity;
    struct ps_seen_module **dropped; // which the dumper may still read
    size_t dropped_count, dropped_capacity;
};

struct ps_module_table {
    const char *dump_folder;
    struct ps_sink notes;
    struct program *program, *previous; // either may be NULL. The previous one's dump may be under way
    struct ps_dump_tally tally;
    uint64_t places[PLACE_SLOTS], forgotten_us;
    uint64_t paid_us; // when the time spent so far will have been earned
};

struct ps_module_table *ps_module_table_create(const char *dump_folder, struct ps_sink notes)
{
    struct ps_module_table *table = ps_alloc(1, sizeof *table);
    table->dump_folder = dump_folder;
    table->notes = notes;
    return table;
}

static void free_module(struct ps_seen_module *module)
{
    free(module->name);
    free(module->path);
    ps_buffer_free(&module->encoded_name);
    free(module);
}

static void end_program(struct ps_module_table *table, struct program *program)
{
    if (!program)
        return;
    if (program->dumper)
        ps_dumper_finish(program->dumper, &table->tally);
    for (size_t i = 0; i < program->count; i++)
        free_module(program->loaded[i].module);
    for (size_t i = 0; i < program->dropped_count; i++)
        free_module(program->dropped[i]);
    ps_byte_source_close(&program->memory);
    free(program->loaded);
    free(program->dropped);
    free(program);
}

static void end_programs(struct ps_module_table *table)
{
    end_program(table, table->previous);
    end_program(table, table->program);
    table->previous = table->program = NULL;
}

void ps_module_table_destroy(struct ps_module_table *table)
{
    end_programs(table);
    free(table);
}

void ps_module_table_begin(struct ps_module_table *table, intptr_t memory, uint64_t exe_base)
{
    end_program(table, table->previous);
    table->previous = table->program;
    if (table->previous && table->previous->dumper)
        ps_dumper_stop(table->previous->dumper);
    struct program *program = table->program = ps_alloc(1, sizeof *program);
    program->exe_base = exe_base;
    ps_byte_source_open_memory(&program->memory, memory);
    if (table->dump_folder) {
        program->dumper = ps_dumper_start(table->dump_folder, &program->memory, &table->tally.failure);
        table->tally.failed += !program->dumper;
    }
}

static struct ps_byte_source memory_of(const struct program *program, const struct ps_seen_module *module)
{
    struct ps_byte_source memory = program->memory;
    memory.start = module->base;
    return memory;
}

static struct ps_seen_module *copy_module(const struct ps_module *module)
{
    struct ps_seen_module *seen = ps_alloc(1, sizeof *seen);
    seen->base = module->base;
    seen->size = module->size;
    seen->name = ps_text_copy(ps_text_of(module->name));
    seen->path = module->path ? ps_text_copy(ps_text_of(module->path)) : NULL;
    ps_percent_encode(&seen->encoded_name, ps_text_of(module->name));
    return seen;
}

// Reads the module's headers and identity. Returns false if neither its file nor memory has them.
static bool identify(const struct program *program, struct ps_seen_module *seen)
{
    struct ps_byte_source file;
    uint64_t size = 0;
    if (ps_byte_source_open_file(&file, seen->path, &size)) {
        seen->has_file = ps_headers_read(&seen->headers, &file);
        if (seen->has_file)
            seen->identity = ps_identity_read(&file, &seen->headers);
        ps_byte_source_close(&file);
    }
    if (seen->has_file && seen->headers.size == seen->size)
        return true;
    const struct ps_byte_source memory = memory_of(program, seen);
    struct ps_headers headers;
    const bool is_in_memory = ps_headers_read(&headers, &memory);
    if (seen->has_file && (!is_in_memory || headers.size != seen->size))
        return true;
    if (!is_in_memory)
        return false;
    seen->headers = headers;
    // Wine may load a DLL of its own under the name of the program's.
    seen->is_replaced = seen->has_file && !headers.is_pe;
    seen->has_file = false;
    if (!seen->is_replaced)
        seen->identity = ps_identity_read(&memory, &headers);
    return true;
}

static void drop(struct program *program, const struct loaded *loaded)
{
    if (!loaded->is_dumped) {
        free_module(loaded->module);
        return;
    }
    ps_dumper_drop(program->dumper, loaded->module);
    program->dropped = ps_grow(program->dropped, &program->dropped_capacity, program->dropped_count + 1,
                               sizeof(struct ps_seen_module *));
    program->dropped[program->dropped_count++] = loaded->module;
}

// Returns the last module that has any of the `size` addresses from `base` on, or NULL.
static struct loaded *find(const struct program *program, uint64_t base, uint64_t size)
{
    const size_t rank = PS_RANK(program->loaded, program->count, base, base + size - (size > 0));
    struct loaded *loaded = rank ? &program->loaded[rank - 1] : NULL;
    return loaded && loaded->base + loaded->module->size > base ? loaded : NULL;
}

bool ps_module_table_overlaps(const struct ps_module_table *table, uint64_t base, uint64_t size)
{
    return find(table->program, base, size) != NULL;
}

static void insert(struct program *program, struct loaded loaded)
{
    for (struct loaded *old; (old = find(program, loaded.base, loaded.module->size));) {
        drop(program, old);
        memmove(old, old + 1, (size_t)(program->loaded + --program->count - old) * sizeof *old);
    }
    const size_t at = PS_RANK(program->loaded, program->count, base, loaded.base);
    program->loaded = ps_grow(program->loaded, &program->capacity, program->count + 1, sizeof loaded);
    memmove(program->loaded + at + 1, program->loaded + at, (program->count++ - at) * sizeof loaded);
    program->loaded[at] = loaded;
    if (loaded.is_dumped)
        ps_dumper_add(program->dumper, loaded.module, loaded.base == program->exe_base);
}

// Returns the module of the same place, name and path, or NULL.
static const struct ps_seen_module *find_same(const struct program *program, const struct ps_module *module)
{
    const struct loaded *loaded = find(program, module->base, 1);
    const struct ps_seen_module *old = loaded ? loaded->module : NULL;
    const bool is_same = old && old->base == module->base && old->size == module->size &&
                         strcmp(old->name, module->name) == 0 &&
                         ps_text_equal(ps_text_of(old->path), ps_text_of(module->path));
    return is_same ? old : NULL;
}

bool ps_module_table_add(struct ps_module_table *table, const struct ps_module *module, bool is_new,
                         struct ps_error *error)
{
    struct program *program = table->program;
    const struct ps_seen_module *same = find_same(program, module);
    if (same && !is_new)
        return true;
    if (program->count == PS_MAX_MODULES)
        return ps_fail(error, "more modules than the limit of %d", PS_MAX_MODULES);
    if (strlen(module->name) > PS_MAX_NAME_BYTES || ps_text_of(module->path).length > PS_MAX_NAME_BYTES)
        return ps_fail(error, "a module's name or path passes the limit of %d bytes", PS_MAX_NAME_BYTES);
    struct ps_seen_module *seen = copy_module(module);
    const bool has_headers = identify(program, seen);
    if (same && strcmp(same->identity.text, seen->identity.text) == 0) {
        free_module(seen);
        return true;
    }
    insert(program, (struct loaded){seen->base, seen, .is_dumped = has_headers && program->dumper});
    struct ps_module identified = *module;
    identified.identity = has_headers ? seen->identity.text : NULL;
    return ps_module_send(&identified, &table->notes, error);
}

void ps_module_table_locate(const struct ps_module_table *table, struct ps_sample *sample)
{
    const struct loaded *loaded = find(table->program, sample->ip, 1);
    if (!loaded)
        return;
    sample->module = ps_buffer_text(&loaded->module->encoded_name);
    sample->module_offset = sample->ip - loaded->base;
}

// A direct call has five bytes. An indirect one has two to seven, and starts with FF and a ModRM byte for /2.
static bool follows_call(const uint8_t *end)
{
    bool is_call = end[-5] == 0xe8;
    for (int length = 2; length <= 7; length++)
        is_call |= end[-length] == 0xff && (end[1 - length] & 0x38) == 0x10;
    return is_call;
}

static bool is_in_file(const struct ps_seen_module *module, uint64_t rva, const uint8_t *window)
{
    if (module->is_replaced)
        return false;
    struct ps_byte_source file;
    uint64_t size = 0;
    if (!ps_byte_source_open_file(&file, module->path, &size))
        return true;
    uint8_t saved[PS_CODE_WINDOW_BYTES] = {0};
    ps_byte_source_read(&file, &module->headers, rva, saved, sizeof saved);
    ps_byte_source_close(&file);
    return !ps_code_windows_differ(window, saved);
}

static void report(const struct ps_module_table *table, const struct ps_seen_module *seen, uint64_t rva,
                   const uint8_t *window)
{
    struct ps_buffer text = {0};
    for (size_t i = 0; i < PS_CODE_WINDOW_BYTES; i++)
        ps_buffer_format(&text, "%02x", window[i]);
    const struct ps_module module = {seen->base,
                                     seen->size,
                                     seen->name,
                                     seen->path,
                                     .identity = seen->identity.text,
                                     .changed_to = ps_buffer_string(&text),
                                     .changed_at = rva};
    ps_module_send(&module, &table->notes, &(struct ps_error){0});
    ps_buffer_free(&text);
}

static void compare(const struct ps_module_table *table, struct loaded *loaded, uint64_t rva, bool is_ip)
{
    const struct ps_seen_module *module = loaded->module;
    const struct ps_segment *segment = ps_headers_segment_at(&module->headers, rva);
    if (!segment || segment->memory_size < PS_CODE_WINDOW_BYTES ||
        (!is_ip && rva < segment->rva + HALF_WINDOW))
        return;
    const uint64_t centred = PS_MAX(rva, segment->rva + HALF_WINDOW) - HALF_WINDOW;
    const uint64_t start = PS_MIN(centred, segment->rva + segment->memory_size - PS_CODE_WINDOW_BYTES);
    const struct ps_byte_source memory = memory_of(table->program, module);
    uint8_t window[PS_CODE_WINDOW_BYTES];
    if (ps_byte_source_read(&memory, &module->headers, start, window, sizeof window).size != sizeof window ||
        (!is_ip && !follows_call(window + (rva - start))))
        return;
    const bool is_changed = !is_in_file(module, start, window);
    if (is_changed && !loaded->is_reported)
        report(table, module, start, window);
    loaded->is_reported |= is_changed;
    // Code may also run, unchanged, in what the headers call data.
    if (table->program->dumper && (is_changed || (is_ip && !segment->is_code)))
        ps_dumper_note_change(table->program->dumper, module, (uint32_t)rva, is_ip);
}

// Returns false once the time is used up.
static bool look_at(struct ps_module_table *table, uint64_t address, bool is_ip, uint64_t *now_us)
{
    uint64_t *place = &table->places[address / PLACE_BYTES % PLACE_SLOTS];
    if (*place == address / PLACE_BYTES)
        return true;
    *place = address / PLACE_BYTES;
    const struct program *program = table->program;
    struct loaded *loaded = find(program, address, 1);
    if (!loaded || !(loaded->module->has_file || loaded->module->is_replaced) ||
        (loaded->is_reported && !program->dumper))
        return true;
    compare(table, loaded, address - loaded->base, is_ip);
    // Being preempted meanwhile must not stop the looking for long.
    const uint64_t start_us = *now_us;
    *now_us = ps_clock_us();
    table->paid_us =
        PS_MAX(table->paid_us, start_us) + TIME_SHARE * PS_MIN(*now_us - start_us, BURST_US / 20);
    return table->paid_us < *now_us + (uint64_t)TIME_SHARE * BURST_US;
}

void ps_module_table_check_code(struct ps_module_table *table, const struct ps_sample *sample)
{
    uint64_t now_us = ps_clock_us();
    if (now_us - table->forgotten_us > MEMORY_US) {
        memset(table->places, 0, sizeof table->places);
        table->forgotten_us = now_us;
    }
    bool has_time = table->paid_us < now_us + (uint64_t)TIME_SHARE * BURST_US &&
                    look_at(table, sample->ip, true, &now_us);
    for (size_t i = 0, looked = 0; has_time && i < sample->word_count && looked < MOST_WORDS; i++) {
        if ((sample->offsets[i] & PS_WORD_KIND_MASK) != PS_WORD_CODE)
            continue;
        has_time = look_at(table, sample->words[i], false, &now_us);
        looked++;
    }
}

void ps_module_table_tick(struct ps_module_table *table, uint64_t now_us)
{
    if (table->program->dumper)
        ps_dumper_tick(table->program->dumper, now_us);
}

bool ps_module_table_finish(struct ps_module_table *table, struct ps_error *error)
{
    end_programs(table);
    const struct ps_dump_tally *tally = &table->tally;
    if (tally->saved)
        ps_warn(error, "saved %u modules in %s, %u of them unpacked; resolve with --images %s", tally->saved,
                table->dump_folder, tally->unpacked, table->dump_folder);
    if (tally->from_file)
        ps_warn(error, "modules that left memory too soon, and were saved from their files: %u",
                tally->from_file);
    return !tally->failed || ps_fail_placed(error, "%s", tally->failure.message);
}
