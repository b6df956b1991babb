// The resolver's sink: notes go to the address space, raw samples through the pool,
// and resolved ones to the relabeller.
//
// The pool gathers samples into blocks, and one of its threads takes each sample through workspace.c, where
// the work is done. The blocks come back to deliver_block in the stream's order, and go on to the next sink.
//
// A capture's first sample settles the address space, which decides where the user's images are loaded. The
// notes before it are pending until then, since a thread's label depends on that.
#include "profstream/resolve/resolver.h"

#include "pool.h"
#include "profstream/base/alloc.h"
#include "relabel.h"

enum {
    MAX_PENDING_BYTES = 8 << 20, // past this, notes stop waiting for a first sample

    // The user hears of --all-modules if this much of the running time is in modules that it would show.
    HIDDEN_PERCENT = 25,
    FEWEST_HIDDEN_SAMPLES = 10,
};

struct ps_resolver {
    const struct ps_resolve_options *options;
    struct ps_sink next;
    struct ps_address_space space;
    struct ps_map *roots; // by thread id; each value is its start address, or 0
    struct ps_pool *pool;
    struct ps_announcer announcer;
    struct ps_buffer pending_notes;   // a line each
    bool has_image_note;              // among them, which only a resolved stream has
    struct ps_relabeller *relabeller; // NULL unless the stream has turned out to be resolved
    uint64_t running_samples, hidden_samples;
};

static bool send_or_defer(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_resolver *resolver = context;
    if (resolver->space.is_settled)
        return ps_sink_note(&resolver->next, note, error);
    ps_buffer_add(&resolver->pending_notes, note->line);
    ps_buffer_add_byte(&resolver->pending_notes, '\n');
    return true;
}

static bool deliver_sample(struct ps_resolver *resolver, const struct ps_block_item *item,
                           struct ps_error *error)
{
    const struct ps_chain *chain = item->resolved.chain;
    for (size_t i = 0; item->resolved.is_new && i < chain->fresh_count; i++)
        if (!ps_announce(&resolver->announcer, chain->fresh[i], error))
            return false;
    const bool is_running = !(item->sample.flags & PS_FLAG_WAITING);
    resolver->running_samples += is_running;
    resolver->hidden_samples += is_running && item->resolved.is_in_hidden_module;
    return ps_sink_sample(&resolver->next, &item->sample, error);
}

static bool deliver_block(void *context, const struct ps_block *block, struct ps_error *error)
{
    struct ps_resolver *resolver = context;
    for (uint32_t i = 0; i < block->resolved_count; i++) {
        const struct ps_block_item *item = &block->items[i];
        const bool ok =
            item->is_note
                ? ps_sink_note(&resolver->next, &(struct ps_note){item->note_kind, item->sample.line}, error)
                : deliver_sample(resolver, item, error);
        if (!ok)
            return ps_sample_place(&item->sample, error);
    }
    if (block->resolved_count == block->count)
        return true;
    *error = block->failure;
    return ps_sample_place(&block->items[block->resolved_count].sample, error);
}

struct ps_resolver *ps_resolver_create(const struct ps_resolve_options *options, struct ps_sink next,
                                       struct ps_error *error)
{
    struct ps_resolver *resolver = ps_alloc(1, sizeof *resolver);
    resolver->options = options;
    resolver->next = next;
    resolver->roots = ps_map_create(sizeof(uint64_t));
    if (!ps_address_space_open(&resolver->space, options, (struct ps_sink){resolver, .note = send_or_defer},
                               error)) {
        ps_resolver_destroy(resolver);
        return NULL;
    }
    resolver->pool = ps_pool_create(
        (struct ps_pool_options){PS_MAX(options->jobs, 1), &resolver->space, resolver->roots,
                                 next.writes_lines && options->jobs > 1, deliver_block, resolver},
        error);
    resolver->announcer = (struct ps_announcer){&resolver->space, next, ps_map_create(sizeof(uint64_t))};
    return resolver;
}

void ps_resolver_destroy(struct ps_resolver *resolver)
{
    if (!resolver)
        return;
    ps_map_destroy(resolver->announcer.announced);
    ps_relabeller_destroy(resolver->relabeller);
    ps_pool_destroy(resolver->pool);
    ps_address_space_close(&resolver->space);
    ps_map_destroy(resolver->roots);
    ps_buffer_free(&resolver->pending_notes);
    free(resolver);
}

// A later thread may reuse an id, with another start or none.
static bool set_thread_start(struct ps_resolver *resolver, const struct ps_note *note, uint64_t start,
                             struct ps_error *error)
{
    uint64_t tid = 0;
    if (!ps_note_number(note, "tid", &tid))
        return true;
    const uint64_t *known = ps_map_get(resolver->roots, PS_KEY(tid));
    if (start == (known ? *known : 0))
        return true;
    *(uint64_t *)ps_map_at(resolver->roots, PS_KEY(tid)) = start;
    ps_pool_forget_stacks(resolver->pool);
    return ps_map_count(resolver->roots) <= PS_MAX_THREADS ||
           ps_fail(error, "more threads than the limit of %d", PS_MAX_THREADS);
}

static bool pass_thread(struct ps_resolver *resolver, const struct ps_note *note, struct ps_error *error)
{
    uint64_t start = 0;
    ps_note_number(note, "start", &start);
    if (!set_thread_start(resolver, note, start, error))
        return false;
    struct ps_file_address location = ps_address_space_locate_chosen(&resolver->space, start);
    if (resolver->space.images.shows_all_modules &&
        !ps_address_space_locate(&resolver->space, start, &location, error))
        return false;
    if (!start || !location.file)
        return ps_sink_note(&resolver->next, note, error);
    ps_image_set_analyse(&resolver->space.images, location.file, error);
    const struct ps_analysis *analysis = location.file->analysis;
    const struct ps_function *function = analysis ? ps_analysis_function_at(analysis, location.va) : NULL;
    if (!function)
        return ps_sink_note(&resolver->next, note, error);

    struct ps_buffer label = {0};
    ps_module_file_label(location.file, ps_analysis_whole(analysis, function), resolver->options->also_id,
                         &label);
    struct ps_note_draft labelled = ps_note_start_from(note);
    ps_note_add_label(&labelled, ps_buffer_text(&label));
    ps_buffer_free(&label);
    return ps_sink_send(&resolver->next, &labelled, error);
}

static bool pass_note(struct ps_resolver *resolver, const struct ps_note *note, struct ps_error *error)
{
    if (resolver->relabeller)
        return ps_relabel_note(resolver->relabeller, note, error);
    if (note->kind == PS_NOTE_THREAD)
        return pass_thread(resolver, note, error);
    return ps_sink_note(&resolver->next, note, error);
}

static bool next_note(struct ps_text *rest, struct ps_note *note)
{
    struct ps_text line;
    return ps_text_split(rest, '\n', &line) && line.length > 0 &&
           ps_note_parse(line, note, &(struct ps_error){0});
}

static bool release_notes(struct ps_resolver *resolver, struct ps_error *error)
{
    bool ok = true;
    struct ps_note note;
    struct ps_text rest = ps_buffer_text(&resolver->pending_notes);
    while (ok && resolver->relabeller && next_note(&rest, &note))
        ok = ps_relabeller_learn(resolver->relabeller, &note, error);
    for (rest = ps_buffer_text(&resolver->pending_notes); ok && next_note(&rest, &note);)
        ok = pass_note(resolver, &note, error);
    resolver->pending_notes.length = 0;
    return ok;
}

bool ps_has_lists(const struct ps_resolve_options *options)
{
    for (size_t i = 0; i < options->image_count; i++)
        if (options->images[i].functions)
            return true;
    return options->module_list_count > 0;
}

// Says whether the stream gets new names. The first evidence decides that for the whole of it.
static bool decide_to_relabel(struct ps_resolver *resolver, bool looks_resolved)
{
    if (looks_resolved && !resolver->relabeller && !resolver->space.has_ever_settled &&
        ps_has_lists(resolver->options))
        resolver->relabeller = ps_relabeller_create(&resolver->space, resolver->next);
    return resolver->relabeller != NULL;
}

static bool settle(struct ps_resolver *resolver, struct ps_error *error)
{
    if (!ps_address_space_settle(&resolver->space, error)) {
        // The capture is refused whole, so that the next one starts clean.
        resolver->pending_notes.length = 0;
        resolver->space.has_capture = false;
        return false;
    }
    ps_map_clear(resolver->roots);
    return release_notes(resolver, error);
}

// A capture without samples still has its image checked and its threads labelled.
static bool end_capture(struct ps_resolver *resolver, struct ps_error *error)
{
    const bool is_unsettled = !decide_to_relabel(resolver, resolver->has_image_note) &&
                              resolver->space.has_capture && !resolver->space.is_settled;
    return is_unsettled ? settle(resolver, error) : release_notes(resolver, error);
}

// Says whether the note can change how later samples are resolved,
// so that the earlier ones must be done first.
static bool changes_meaning(const struct ps_note *note)
{
    return note->kind == PS_NOTE_START || note->kind == PS_NOTE_CAPTURE || note->kind == PS_NOTE_THREAD ||
           note->kind == PS_NOTE_BUILD || note->kind == PS_NOTE_MODULE || note->kind == PS_NOTE_CODE ||
           note->kind == PS_NOTE_GENERATED;
}

// The pool must be drained if anything has changed.
static void forget_changed(struct ps_resolver *resolver)
{
    struct ps_address_range *changed = &resolver->space.changed;
    if (changed->start != changed->end)
        ps_pool_forget_addresses(resolver->pool, *changed);
    *changed = (struct ps_address_range){0};
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_resolver *resolver = context;
    if (resolver->space.is_settled && !changes_meaning(note))
        return ps_pool_add_note(resolver->pool, note, error);
    if (!ps_pool_drain(resolver->pool, error))
        return false;
    // One range over two generated addresses would take in all the known ones between them.
    if (note->kind == PS_NOTE_GENERATED && resolver->space.is_settled)
        forget_changed(resolver);
    if (note->kind == PS_NOTE_START && !end_capture(resolver, error))
        return false;
    if (note->kind != PS_NOTE_START && resolver->space.is_settled)
        return pass_note(resolver, note, error) && ps_address_space_note(&resolver->space, note, error);
    if (!ps_address_space_note(&resolver->space, note, error) || !send_or_defer(resolver, note, error))
        return false;
    resolver->has_image_note |= note->kind == PS_NOTE_IMAGE;
    if (resolver->pending_notes.length < MAX_PENDING_BYTES)
        return true;
    return decide_to_relabel(resolver, resolver->has_image_note) ? release_notes(resolver, error)
                                                                 : settle(resolver, error);
}

// A capture's words all have offsets, or none has. Those of ps-record have, unless a filter took them away.
static bool has_offsets(const struct ps_address_space *space, const struct ps_sample *first)
{
    if (first->offsets || ps_text_find(first->words_text, "@"))
        return true;
    return space->is_live && first->word_count == 0 && first->words_text.length <= 1;
}

static bool take_raw(struct ps_resolver *resolver, const struct ps_sample *raw, struct ps_error *error)
{
    struct ps_address_space *space = &resolver->space;
    const bool is_first = !space->is_settled;
    if (is_first) {
        space->images.has_offsets = has_offsets(space, raw);
        if (!settle(resolver, error))
            return false;
    }
    if (ps_jit_has_grown(&space->jit, error)) {
        if (!ps_pool_drain(resolver->pool, error))
            return false;
        ps_perf_map_read(space->jit.map, error);
        space->changed = (struct ps_address_range){0, UINT64_MAX};
    }
    forget_changed(resolver);
    // If the first sample shows that the image is the wrong one, its source must hear of it at once.
    return ps_pool_add_sample(resolver->pool, raw, error) &&
           (!is_first || ps_pool_drain(resolver->pool, error));
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_resolver *resolver = context;
    const bool is_resolved = sample->stack.length > 0;
    if (is_resolved ? !decide_to_relabel(resolver, true) : resolver->relabeller != NULL)
        return ps_fail(error,
                       "this line is %s, and those before it are not; give the two kinds to ps-resolve "
                       "separately",
                       is_resolved ? "resolved already" : "raw");
    if (!is_resolved)
        return take_raw(resolver, sample, error);
    return release_notes(resolver, error) && ps_relabel_sample(resolver->relabeller, sample, error);
}

static bool flush(void *context, struct ps_error *error)
{
    struct ps_resolver *resolver = context;
    ps_jit_expect_more(&resolver->space.jit);
    return ps_pool_drain(resolver->pool, error);
}

struct ps_sink ps_resolver_sink(struct ps_resolver *resolver)
{
    // Words are parsed only if the stack cache does not know their text.
    return (struct ps_sink){resolver, take_note, take_sample, .flush = flush, .ignores_words = true};
}

bool ps_resolver_finish(struct ps_resolver *resolver, struct ps_error *error)
{
    if (!flush(resolver, error) || !end_capture(resolver, error))
        return false;
    if (resolver->relabeller)
        ps_relabeller_finish(resolver->relabeller, error);
    else if (!ps_address_space_finish(&resolver->space, error))
        return false;
    const uint64_t hidden = resolver->hidden_samples, running = resolver->running_samples;
    if (hidden >= FEWEST_HIDDEN_SAMPLES && hidden * 100 >= running * HIDDEN_PERCENT)
        ps_warn(error, "%.0f%% of the running time is in modules that were not loaded; -a resolves them too",
                100.0 * (double)hidden / (double)running);
    return true;
}

bool ps_resolver_announce(struct ps_resolver *resolver, const char *function, struct ps_error *error)
{
    const struct ps_file_list *files = &resolver->space.images.all;
    uint64_t va = 0;
    if (!ps_text_address(ps_text_of(function), &va))
        return true;
    for (size_t i = 0; i < files->count; i++) {
        struct ps_module_file *file = files->items[i];
        const bool is_shown = file->choice ? file->load_count > 0 : resolver->space.images.shows_all_modules;
        const struct ps_function *found =
            is_shown && file->analysis ? ps_analysis_function_at(file->analysis, va) : NULL;
        if (found)
            return ps_announce(&resolver->announcer, (struct ps_labelled){.file = file, .function = found},
                               error);
    }
    return ps_fail(error, "%s is in no function of the program; give an address as a disassembler shows it",
                   function);
}
