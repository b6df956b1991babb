// Watching modules.
//
// Only the recorder can see that a module runs other code than its file holds. It compares a few bytes of
// memory with the file at addresses that the samples show to be code: an IP, or a stack word that follows a
// call. Each place is looked at once, and all the looking takes a small, fixed share of the time.
#include "watch.h"

#include "../system.h"
#include "access.h"
#include "dumper.h"

#include "profstream/base/alloc.h"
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
    bool is_reported;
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

struct ps_watch {
    const char *dump_folder;
    struct ps_sink notes;
    struct program *program, *previous; // either may be NULL. The previous one's dump may be under way
    struct ps_dump_tally tally;
    uint64_t places[PLACE_SLOTS], forgotten_us;
    uint64_t paid_us; // when the time spent so far will have been earned
};

struct ps_watch *ps_watch_create(const char *dump_folder, struct ps_sink notes)
{
    struct ps_watch *watch = ps_alloc(1, sizeof *watch);
    watch->dump_folder = dump_folder;
    watch->notes = notes;
    return watch;
}

static void free_module(struct ps_seen_module *module)
{
    free(module->name);
    free(module->path);
    free(module);
}

static void end_program(struct ps_watch *watch, struct program *program)
{
    if (!program)
        return;
    if (program->dumper)
        ps_dumper_finish(program->dumper, &watch->tally);
    for (size_t i = 0; i < program->count; i++)
        free_module(program->loaded[i].module);
    for (size_t i = 0; i < program->dropped_count; i++)
        free_module(program->dropped[i]);
    ps_byte_source_close(&program->memory);
    free(program->loaded);
    free(program->dropped);
    free(program);
}

static void end_programs(struct ps_watch *watch)
{
    end_program(watch, watch->previous);
    end_program(watch, watch->program);
    watch->previous = watch->program = NULL;
}

void ps_watch_destroy(struct ps_watch *watch)
{
    end_programs(watch);
    free(watch);
}

void ps_watch_begin(struct ps_watch *watch, intptr_t memory, uint64_t exe_base)
{
    end_program(watch, watch->previous);
    watch->previous = watch->program;
    if (watch->previous && watch->previous->dumper)
        ps_dumper_stop(watch->previous->dumper);
    struct program *program = watch->program = ps_alloc(1, sizeof *program);
    program->exe_base = exe_base;
    ps_byte_source_open_memory(&program->memory, memory);
    if (watch->dump_folder) {
        program->dumper = ps_dumper_start(watch->dump_folder, &program->memory, &watch->tally.failure);
        watch->tally.failed += !program->dumper;
    }
}

static struct ps_byte_source memory_of(const struct program *program, const struct ps_seen_module *module)
{
    struct ps_byte_source memory = program->memory;
    memory.start = module->base;
    return memory;
}

// Returns NULL if neither the file nor memory has its headers.
static struct ps_seen_module *identify(const struct program *program, const struct ps_module *module)
{
    struct ps_seen_module *seen = ps_alloc(1, sizeof *seen);
    seen->base = module->base;
    seen->size = module->size;
    seen->name = ps_text_copy(ps_text_of(module->name));
    seen->path = module->path ? ps_text_copy(ps_text_of(module->path)) : NULL;
    struct ps_byte_source file;
    uint64_t size = 0;
    if (ps_byte_source_open_file(&file, module->path, &size)) {
        seen->has_file = ps_headers_read(&seen->headers, &file);
        if (seen->has_file)
            seen->identity = ps_identity_read(&file, &seen->headers);
        ps_byte_source_close(&file);
    }
    if (seen->has_file && seen->headers.size == seen->size)
        return seen;
    const struct ps_byte_source memory = memory_of(program, seen);
    struct ps_headers headers;
    const bool is_in_memory = ps_headers_read(&headers, &memory);
    if (seen->has_file && (!is_in_memory || headers.size != seen->size))
        return seen;
    if (!is_in_memory) {
        free_module(seen);
        return NULL;
    }
    seen->headers = headers;
    // Wine may load a DLL of its own under the name of the program's.
    seen->is_replaced = seen->has_file && !headers.is_pe;
    seen->has_file = false;
    if (!seen->is_replaced)
        seen->identity = ps_identity_read(&memory, &headers);
    return seen;
}

static void drop(struct program *program, struct ps_seen_module *module)
{
    if (!program->dumper) {
        free_module(module);
        return;
    }
    ps_dumper_drop(program->dumper, module);
    program->dropped = ps_grow(program->dropped, &program->dropped_capacity, program->dropped_count + 1,
                               sizeof(struct ps_seen_module *));
    program->dropped[program->dropped_count++] = module;
}

static void drop_overlapping(struct program *program, const struct ps_module *module)
{
    size_t kept = 0;
    for (size_t i = 0; i < program->count; i++) {
        struct ps_seen_module *old = program->loaded[i].module;
        if (old->base - module->base < module->size || module->base - old->base < old->size)
            drop(program, old);
        else
            program->loaded[kept++] = program->loaded[i];
    }
    program->count = kept;
}

static bool is_known(const struct program *program, const struct ps_seen_module *module)
{
    const size_t rank = PS_RANK(program->loaded, program->count, base, module->base);
    const struct ps_seen_module *old = rank ? program->loaded[rank - 1].module : NULL;
    return old && old->base == module->base && old->size == module->size &&
           strcmp(old->name, module->name) == 0 &&
           ps_text_equal(ps_text_of(old->path), ps_text_of(module->path)) &&
           strcmp(old->identity.text, module->identity.text) == 0;
}

bool ps_watch_module(struct ps_watch *watch, const struct ps_module *module, struct ps_error *error)
{
    struct program *program = watch->program;
    struct ps_seen_module *seen = identify(program, module);
    if (seen && is_known(program, seen)) {
        free_module(seen);
        return true;
    }
    drop_overlapping(program, module);
    struct ps_module identified = *module;
    if (seen) {
        const size_t at = PS_RANK(program->loaded, program->count, base, seen->base);
        program->loaded =
            ps_grow(program->loaded, &program->capacity, program->count + 1, sizeof(struct loaded));
        memmove(program->loaded + at + 1, program->loaded + at,
                (program->count++ - at) * sizeof(struct loaded));
        program->loaded[at] = (struct loaded){seen->base, seen, false};
        identified.identity = seen->identity.text;
        if (program->dumper)
            ps_dumper_add(program->dumper, seen, seen->base == program->exe_base);
    }
    return ps_module_send(&identified, &watch->notes, error);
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

static void report(const struct ps_watch *watch, const struct ps_seen_module *seen, uint64_t rva,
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
    ps_module_send(&module, &watch->notes, &(struct ps_error){0});
    ps_buffer_free(&text);
}

static void compare(const struct ps_watch *watch, struct loaded *loaded, uint64_t rva, bool is_ip)
{
    const struct ps_seen_module *module = loaded->module;
    const struct ps_segment *segment = ps_headers_segment_at(&module->headers, rva);
    if (!segment || segment->memory_size < PS_CODE_WINDOW_BYTES ||
        (!is_ip && rva < segment->rva + HALF_WINDOW))
        return;
    const uint64_t centred = PS_MAX(rva, segment->rva + HALF_WINDOW) - HALF_WINDOW;
    const uint64_t start = PS_MIN(centred, segment->rva + segment->memory_size - PS_CODE_WINDOW_BYTES);
    const struct ps_byte_source memory = memory_of(watch->program, module);
    uint8_t window[PS_CODE_WINDOW_BYTES];
    if (ps_byte_source_read(&memory, &module->headers, start, window, sizeof window).size != sizeof window ||
        (!is_ip && !follows_call(window + (rva - start))))
        return;
    const bool is_changed = !is_in_file(module, start, window);
    if (is_changed && !loaded->is_reported)
        report(watch, module, start, window);
    loaded->is_reported |= is_changed;
    // Code may also run, unchanged, in what the headers call data.
    if (watch->program->dumper && (is_changed || (is_ip && !segment->is_code)))
        ps_dumper_suspect(watch->program->dumper, module, (uint32_t)rva, is_ip);
}

// Returns false once the time is used up.
static bool look_at(struct ps_watch *watch, uint64_t address, bool is_ip, uint64_t *now_us)
{
    uint64_t *place = &watch->places[address / PLACE_BYTES % PLACE_SLOTS];
    if (*place == address / PLACE_BYTES)
        return true;
    *place = address / PLACE_BYTES;
    const struct program *program = watch->program;
    const size_t rank = PS_RANK(program->loaded, program->count, base, address);
    struct loaded *loaded = rank ? &program->loaded[rank - 1] : NULL;
    if (!loaded || !(loaded->module->has_file || loaded->module->is_replaced) ||
        (loaded->is_reported && !program->dumper))
        return true;
    compare(watch, loaded, address - loaded->base, is_ip);
    // Being preempted meanwhile must not stop the looking for long.
    const uint64_t start_us = *now_us;
    *now_us = ps_clock_us();
    watch->paid_us =
        PS_MAX(watch->paid_us, start_us) + TIME_SHARE * PS_MIN(*now_us - start_us, BURST_US / 20);
    return watch->paid_us < *now_us + (uint64_t)TIME_SHARE * BURST_US;
}

void ps_watch_sample(struct ps_watch *watch, const struct ps_sample *sample)
{
    uint64_t now_us = ps_clock_us();
    if (now_us - watch->forgotten_us > MEMORY_US) {
        memset(watch->places, 0, sizeof watch->places);
        watch->forgotten_us = now_us;
    }
    bool has_time = watch->paid_us < now_us + (uint64_t)TIME_SHARE * BURST_US &&
                    look_at(watch, sample->ip, true, &now_us);
    for (size_t i = 0, looked = 0; has_time && i < sample->word_count && looked < MOST_WORDS; i++) {
        if ((sample->offsets[i] & PS_WORD_KIND_MASK) != PS_WORD_CODE)
            continue;
        has_time = look_at(watch, sample->words[i], false, &now_us);
        looked++;
    }
    if (watch->program->dumper)
        ps_dumper_tick(watch->program->dumper, now_us);
}

bool ps_watch_finish(struct ps_watch *watch, struct ps_error *error)
{
    end_programs(watch);
    const struct ps_dump_tally *tally = &watch->tally;
    if (tally->saved)
        ps_warn(error, "saved %u modules in %s, %u of them unpacked; resolve with --images %s", tally->saved,
                watch->dump_folder, tally->unpacked, watch->dump_folder);
    if (tally->from_file)
        ps_warn(error, "modules that left memory too soon, and were saved from their files: %u",
                tally->from_file);
    return !tally->failed || ps_fail_placed(error, "%s", tally->failure.message);
}
