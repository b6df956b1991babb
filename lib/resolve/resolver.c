// The resolver's sink: notes in, notes out, and each sample given its stack.
#include "profstream/resolve/resolver.h"

#include "chain.h"
#include "classic.h"
#include "memo.h"
#include "profstream/base/alloc.h"
#include "profstream/stream/fields.h"
#include "verdicts.h"

// Past this, notes stop waiting for a first sample.
enum { MAX_WAITING_BYTES = 8 << 20 };

struct ps_resolver {
    const struct ps_resolve_options *options;
    struct ps_sink next;
    struct ps_layout layout;
    struct ps_verdicts *verdicts;
    struct ps_buffer waiting; // notes, a line each
    bool has_settled;         // for any capture

    struct ps_map *roots; // by thread id; each value points to its start function

    struct ps_memo *memo;
    uint32_t memo_age; // of the verdicts that it rests on
    struct ps_word_store store;
    struct ps_walk walk;
    uint64_t words[PS_MAX_WORDS];
    struct ps_buffer stack;
};

static bool send_or_hold(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_resolver *resolver = context;
    if (resolver->layout.is_settled)
        return ps_sink_note(&resolver->next, note, error);
    ps_buffer_add(&resolver->waiting, note->line);
    ps_buffer_add_byte(&resolver->waiting, '\n');
    return true;
}

struct ps_resolver *ps_resolver_create(const struct ps_resolve_options *options, struct ps_sink next,
                                       struct ps_error *error)
{
    struct ps_resolver *resolver = ps_alloc(1, sizeof *resolver);
    resolver->options = options;
    resolver->next = next;
    resolver->memo = ps_memo_create();
    resolver->roots = ps_map_create(sizeof(struct ps_routine *));
    resolver->verdicts = ps_verdicts_create(&resolver->layout);
    if (ps_layout_open(&resolver->layout, options, (struct ps_sink){resolver, .note = send_or_hold}, error))
        return resolver;
    ps_resolver_destroy(resolver);
    return NULL;
}

void ps_resolver_destroy(struct ps_resolver *resolver)
{
    if (!resolver)
        return;
    ps_verdicts_destroy(resolver->verdicts);
    ps_memo_destroy(resolver->memo);
    ps_map_destroy(resolver->roots);
    ps_layout_close(&resolver->layout);
    ps_buffer_free(&resolver->waiting);
    ps_buffer_free(&resolver->stack);
    free(resolver);
}

static const struct ps_routine *root_of(const struct ps_resolver *resolver, uint64_t tid)
{
    struct ps_routine *const *root = ps_map_get(resolver->roots, PS_KEY(tid));
    return root ? *root : NULL;
}

// A later thread may reuse an id, with another start or none.
static bool set_root(struct ps_resolver *resolver, const struct ps_note *note, struct ps_routine *root,
                     struct ps_error *error)
{
    uint64_t tid = 0;
    if (!ps_note_number(note, "tid", &tid) || root == root_of(resolver, tid))
        return true;
    *(struct ps_routine **)ps_map_at(resolver->roots, PS_KEY(tid)) = root;
    ps_memo_clear(resolver->memo);
    return ps_map_count(resolver->roots) <= PS_MAX_THREADS ||
           ps_fail(error, "more threads than the limit of %d", PS_MAX_THREADS);
}

static bool pass_thread(struct ps_resolver *resolver, const struct ps_note *note, struct ps_error *error)
{
    uint64_t start = 0, va = 0;
    const struct ps_program *program =
        ps_note_number(note, "start", &start) ? ps_layout_locate(&resolver->layout, start, &va) : NULL;
    struct ps_routine *routine = program ? ps_program_routine_at(program, va) : NULL;
    if (!set_root(resolver, note, routine, error))
        return false;
    if (!routine)
        return ps_sink_note(&resolver->next, note, error);
    struct ps_note_draft labelled = ps_note_start_from(note);
    ps_note_add_label(&labelled, ps_routine_label(routine, resolver->options->also_id));
    return ps_sink_send(&resolver->next, &labelled, error);
}

static bool pass_note(struct ps_resolver *resolver, const struct ps_note *note, struct ps_error *error)
{
    return note->kind == PS_NOTE_THREAD ? pass_thread(resolver, note, error)
                                        : ps_sink_note(&resolver->next, note, error);
}

static bool release_notes(struct ps_resolver *resolver, struct ps_error *error)
{
    bool ok = true;
    struct ps_text rest = ps_buffer_text(&resolver->waiting), line;
    for (struct ps_note note; ok && ps_text_split(&rest, '\n', &line) && line.length > 0;)
        ok = ps_note_parse(line, &note, error) && pass_note(resolver, &note, error);
    resolver->waiting.length = 0;
    return ok;
}

static bool settle(struct ps_resolver *resolver, struct ps_error *error)
{
    if (!ps_layout_settle(&resolver->layout, error)) {
        // The capture is refused whole, so that the next one starts clean.
        resolver->waiting.length = 0;
        resolver->layout.has_capture = false;
        return false;
    }
    resolver->has_settled = true;
    ps_map_clear(resolver->roots);
    return release_notes(resolver, error);
}

// A capture without samples still has its image checked and its threads labelled.
static bool end_capture(struct ps_resolver *resolver, struct ps_error *error)
{
    const bool is_unsettled = resolver->layout.has_capture && !resolver->layout.is_settled;
    return is_unsettled ? settle(resolver, error) : release_notes(resolver, error);
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_resolver *resolver = context;
    if (note->kind == PS_NOTE_START && !end_capture(resolver, error))
        return false;
    if (note->kind != PS_NOTE_START && resolver->layout.is_settled)
        return pass_note(resolver, note, error) && ps_layout_note(&resolver->layout, note, error);
    return ps_layout_note(&resolver->layout, note, error) && send_or_hold(resolver, note, error) &&
           (resolver->waiting.length < MAX_WAITING_BYTES || settle(resolver, error));
}

static bool announce(struct ps_resolver *resolver, struct ps_routine *routine, struct ps_error *error)
{
    const struct ps_function *function = routine->function, *whole = routine->whole->function;
    struct ps_note_draft note = ps_note_start(PS_NOTE_FUNCTION);
    ps_note_add_text(&note, "module", ps_text_of(routine->program->module));
    ps_note_add_hex(&note, "start", function->start);
    ps_note_add_hex(&note, "end", ps_functions_end(&routine->program->functions, function));
    ps_note_add_text(&note, "symbol", ps_text_of(whole->symbol ? whole->symbol : whole->name));
    ps_note_add_label(&note, ps_routine_label(routine, resolver->options->also_id));
    routine->announced_in = routine->program->placement;
    return ps_sink_send(&resolver->next, &note, error);
}

static bool add_label(struct ps_resolver *resolver, struct ps_routine *routine, struct ps_error *error)
{
    if (routine->announced_in != routine->program->placement && !announce(resolver, routine, error))
        return false;
    ps_buffer_add(&resolver->stack, routine->label);
    // With the other fields, the line must stay one that can be read again.
    return resolver->stack.length < PS_MAX_LINE_BYTES - (2 << 20) ||
           ps_fail(error, "the sample's stack would pass the limit of %d MiB a line",
                   PS_MAX_LINE_BYTES >> 20);
}

static bool spell_stack(struct ps_resolver *resolver, struct ps_error *error)
{
    const struct ps_walk *walk = &resolver->walk;
    resolver->stack.length = 0;
    for (uint32_t i = walk->caller_count; i-- > 0;) {
        const struct ps_return *caller = walk->places[walk->callers[i]];
        resolver->words[i] = caller->va;
        if (!add_label(resolver, caller->routine, error))
            return false;
        ps_buffer_add_byte(&resolver->stack, ';');
    }
    if (walk->places[0]->routine)
        return add_label(resolver, walk->places[0]->routine, error);
    ps_buffer_add(&resolver->stack, walk->outside->label);
    return true;
}

static bool work_out(struct ps_resolver *resolver, struct ps_sample *sample, struct ps_answer *answer,
                     struct ps_error *error)
{
    struct ps_walk *walk = &resolver->walk;
    if (sample->words_text.length && !sample->words &&
        !ps_fields_parse_words(&resolver->store, sample, error))
        return false;
    if (!ps_verdicts_walk(resolver->verdicts, sample, walk, error))
        return false;
    walk->root = root_of(resolver, sample->tid);
    if (resolver->options->method == PS_METHOD_CHAIN)
        ps_chain_choose(walk, resolver->options->keeps_recursion);
    else
        ps_classic_choose(walk, resolver->options->keeps_recursion);
    if (!spell_stack(resolver, error))
        return false;
    *answer = (struct ps_answer){ps_buffer_text(&resolver->stack), resolver->words,
                                 .word_count = walk->caller_count, .dropped = walk->dropped,
                                 .is_broken = walk->is_broken};
    ps_memo_offer(resolver->memo, answer);
    return true;
}

static bool find_answer(struct ps_resolver *resolver, struct ps_sample *sample, const struct ps_leaf *leaf,
                        struct ps_answer *answer, struct ps_error *error)
{
    if (resolver->memo_age != ps_verdicts_age(resolver->verdicts))
        ps_memo_clear(resolver->memo);
    resolver->memo_age = ps_verdicts_age(resolver->verdicts);
    return ps_memo_find(resolver->memo, leaf->hash, answer) || work_out(resolver, sample, answer, error);
}

static bool take_sample(void *context, const struct ps_sample *raw, struct ps_error *error)
{
    struct ps_resolver *resolver = context;
    struct ps_answer answer;
    if (!resolver->layout.is_settled && !settle(resolver, error))
        return false;
    ps_verdicts_expect(resolver->verdicts, raw->ip);
    ps_memo_begin(resolver->memo, raw);
    const struct ps_leaf *leaf = ps_verdicts_leaf(resolver->verdicts, raw, error);
    struct ps_sample sample = *raw;
    if (!leaf || !find_answer(resolver, &sample, leaf, &answer, error))
        return false;

    sample.flags = (raw->flags & ~(PS_FLAG_OUTSIDE | PS_FLAG_BROKEN)) | leaf->flags |
                   (answer.is_broken ? PS_FLAG_BROKEN : 0);
    sample.ip = leaf->va;
    sample.word_count = answer.word_count;
    sample.words = answer.words;
    sample.words_text = answer.words_text;
    sample.offsets = NULL;
    sample.dropped = answer.dropped;
    sample.stack = answer.stack;
    sample.line = (struct ps_text){0};
    return ps_sink_sample(&resolver->next, &sample, error);
}

struct ps_sink ps_resolver_sink(struct ps_resolver *resolver)
{
    // Words are parsed only if the memo does not know their text.
    return (struct ps_sink){resolver, take_note, take_sample, .ignores_words = true};
}

bool ps_resolver_finish(struct ps_resolver *resolver, struct ps_error *error)
{
    if (!end_capture(resolver, error))
        return false;
    if (resolver->has_settled)
        ps_layout_warn_unused(&resolver->layout, error);
    return true;
}

bool ps_resolver_announce(struct ps_resolver *resolver, const char *function, struct ps_error *error)
{
    const struct ps_shelf *shelf = &resolver->layout.shelf;
    uint64_t va = 0;
    if (!ps_text_address(ps_text_of(function), &va))
        return true;
    for (size_t i = 0; i < shelf->count; i++) {
        struct ps_routine *routine =
            shelf->programs[i]->placement ? ps_program_routine_at(shelf->programs[i], va) : NULL;
        if (routine)
            return announce(resolver, routine, error);
    }
    return ps_fail(error, "%s is in no function of the program; give an address as a disassembler shows it",
                   function);
}
