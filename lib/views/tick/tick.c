// Counting the other threads' states by what the subject thread was doing, and printing the views.
#include "profstream/table/ranking.h"
#include "subject_thread.h"

#include "profstream/base/alloc.h"
#include "profstream/base/memo.h"
#include "profstream/profile/stacks/stack_table.h"
#include "profstream/profile/stacks/trimmer.h"

#include <inttypes.h>

enum { USUAL_TOP = 6, TICKS_COLUMN = 4, MEMO_BYTES = 8 << 20 };

static const struct ps_column columns[] = {
    {"view", NULL},     {"subject_ticks", NULL}, {"tid", NULL},     {"seen", NULL},
    {"ticks", "ticks"}, {NULL, "percent"},       {"subject", NULL}, {"state", ""},
};

// At one tick, the subject thread was in `subject` while another thread was in `state`. A subject below the
// number of --pair options is one of those. Any other is that number plus the label that called out.
struct meeting {
    uint32_t subject, thread, state;
};

struct ps_tick {
    struct ps_table_style style;
    struct ps_subject_thread subject_thread;
    struct ps_trimmer *trimmer;
    struct ps_label_table *labels; // of subjects and states
    struct ps_memo known_labels;   // by stack
    struct ps_buffer text;
    struct ps_map *subject_ticks, *meeting_ticks;
    bool has_grown;      // since the tables' size was last checked
    uint32_t *revisions; // of each pair's query

    // The present tick.
    bool has_subject_thread;
    uint32_t *subjects;
    size_t subject_count;
    struct meeting *others;
    size_t other_count, other_capacity;
};

// Counting

// Returns the label of what another thread is doing: its leaf, and if that is outside, who called it.
static uint32_t state_of(struct ps_tick *tick, const struct ps_sample *sample)
{
    struct ps_text stack = sample->stack;
    const struct ps_text leaf = ps_stack_pop(&stack);
    if (!(sample->flags & PS_FLAG_OUTSIDE))
        return ps_label_table_add(tick->labels, leaf);
    tick->text.length = 0;
    ps_buffer_add(&tick->text, leaf);
    ps_buffer_add_string(&tick->text, " from ");
    ps_buffer_add(&tick->text, stack.bytes ? ps_stack_pop(&stack) : ps_text_of("no game caller"));
    return ps_label_table_add(tick->labels, ps_buffer_text(&tick->text));
}

// Returns the label of the function from which the subject thread called out.
static uint32_t caller_of(struct ps_tick *tick, const struct ps_sample *sample)
{
    struct ps_text stack = sample->stack;
    ps_stack_pop(&stack);
    return ps_label_table_add(tick->labels,
                              stack.bytes ? ps_stack_pop(&stack) : ps_text_of(PS_LABEL_NO_CALLER));
}

static uint64_t hash_of(const struct ps_sample *sample, bool is_subject)
{
    return ps_hash_with(ps_sample_stack_hash(sample), (sample->flags & PS_FLAG_OUTSIDE) | is_subject);
}

static uint32_t label_of(struct ps_tick *tick, const struct ps_sample *sample, bool is_subject)
{
    const uint64_t hash = hash_of(sample, is_subject);
    uint32_t label = ps_memo_find(&tick->known_labels, hash);
    if (label != PS_NO_ID)
        return label;
    if (ps_memo_bytes(&tick->known_labels) > MEMO_BYTES)
        ps_memo_clear(&tick->known_labels);
    label = is_subject ? caller_of(tick, sample) : state_of(tick, sample);
    ps_memo_add(&tick->known_labels, hash, label);
    tick->has_grown = true;
    return label;
}

static void see_other(struct ps_tick *tick, const struct ps_sample *sample,
                      const struct ps_thread_info *thread)
{
    if (tick->subject_thread.pairs.count > 0)
        ps_subject_thread_glance(&tick->subject_thread, sample->stack);
    if (ps_is_left_out(sample) || (tick->has_subject_thread && tick->subject_count == 0))
        return;
    const uint32_t state = label_of(tick, ps_trimmer_sample(tick->trimmer, sample), false);
    if (tick->other_count == tick->other_capacity)
        tick->others =
            ps_grow(tick->others, &tick->other_capacity, tick->other_count + 1, sizeof *tick->others);
    tick->others[tick->other_count++] = (struct meeting){.thread = thread->index, .state = state};
}

static void forget_pair(struct ps_tick *tick, uint32_t pair)
{
    struct ps_map *kept = ps_map_create(sizeof(uint64_t));
    for (uint32_t id = 0; id < ps_map_count(tick->meeting_ticks); id++) {
        const struct meeting meeting = *(const struct meeting *)ps_map_key_struct(tick->meeting_ticks, id);
        if (meeting.subject != pair)
            *(uint64_t *)ps_map_at(kept, PS_KEY(meeting)) =
                *(const uint64_t *)ps_map_value(tick->meeting_ticks, id);
    }
    ps_map_destroy(tick->meeting_ticks);
    tick->meeting_ticks = kept;
    uint64_t *ticks = ps_map_get(tick->subject_ticks, PS_KEY(pair));
    if (ticks)
        *ticks = 0;
    for (size_t i = 0; i < tick->subject_count; i++)
        if (tick->subjects[i] == pair)
            tick->subjects[i] = tick->subjects[--tick->subject_count];
}

// What was counted for a pair is void once another function matches its name more closely.
static void revise_pairs(struct ps_tick *tick)
{
    for (uint32_t i = 0; i < tick->subject_thread.pairs.count; i++) {
        const uint32_t revision = ps_query_revision(tick->subject_thread.pairs.queries[i]);
        if (revision != tick->revisions[i])
            forget_pair(tick, i);
        tick->revisions[i] = revision;
    }
}

static void see_subject(struct ps_tick *tick, const struct ps_sample *sample)
{
    const uint32_t pair_count = (uint32_t)tick->subject_thread.pairs.count;
    tick->has_subject_thread = true;
    for (uint32_t i = 0; i < pair_count; i++) {
        if (!ps_query_try(tick->subject_thread.pairs.queries[i], sample->stack))
            continue;
        revise_pairs(tick);
        tick->subjects[tick->subject_count++] = i;
    }
    sample = ps_trimmer_sample(tick->trimmer, sample);
    if (sample->flags & PS_FLAG_OUTSIDE)
        tick->subjects[tick->subject_count++] = pair_count + label_of(tick, sample, true);
}

static void visit_sample(void *context, const struct ps_sample *sample, const struct ps_thread_info *thread,
                         bool is_subject)
{
    if (is_subject)
        see_subject(context, sample);
    else
        see_other(context, sample, thread);
}

static void end_tick(void *context)
{
    struct ps_tick *tick = context;
    revise_pairs(tick);
    for (size_t i = 0; i < tick->subject_count; i++) {
        ++*(uint64_t *)ps_map_at(tick->subject_ticks, PS_KEY(tick->subjects[i]));
        for (size_t k = 0; k < tick->other_count; k++) {
            tick->others[k].subject = tick->subjects[i];
            uint64_t *ticks = ps_map_at(tick->meeting_ticks, PS_KEY(tick->others[k]));
            tick->has_grown |= *ticks == 0;
            ++*ticks;
        }
    }
    tick->has_subject_thread = false;
    tick->subject_count = tick->other_count = 0;
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    const struct ps_tick *tick = context;
    ps_trimmer_note(tick->trimmer, note);
    return ps_subject_thread_note(&tick->subject_thread, note, error);
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_tick *tick = context;
    if (tick->has_grown && !ps_label_table_check(tick->labels, ps_map_bytes(tick->meeting_ticks), error))
        return false;
    tick->has_grown = false;
    return ps_tick_tracker_sample(tick->subject_thread.ticks, sample, error);
}

struct ps_sink ps_tick_sink(struct ps_tick *tick)
{
    return (struct ps_sink){tick, take_note, take_sample, .ignores_words = true};
}

struct ps_tick *ps_tick_create(const struct ps_tick_options *options)
{
    struct ps_tick *tick = ps_alloc(1, sizeof *tick);
    tick->style = options->style;
    tick->subject_thread =
        ps_subject_thread_start(options, (struct ps_tick_visitor){tick, visit_sample, end_tick});
    tick->trimmer = ps_trimmer_create(&options->style);
    tick->labels = ps_label_table_create();
    tick->subject_ticks = ps_map_create(sizeof(uint64_t));
    tick->meeting_ticks = ps_map_create(sizeof(uint64_t));
    tick->subjects = ps_alloc(options->pair_count + 1, sizeof *tick->subjects);
    tick->revisions = ps_alloc(options->pair_count + 1, sizeof *tick->revisions);
    return tick;
}

void ps_tick_destroy(struct ps_tick *tick)
{
    if (!tick)
        return;
    ps_subject_thread_free(&tick->subject_thread);
    ps_label_table_destroy(tick->labels);
    ps_memo_free(&tick->known_labels);
    ps_buffer_free(&tick->text);
    ps_map_destroy(tick->subject_ticks);
    ps_map_destroy(tick->meeting_ticks);
    ps_trimmer_destroy(tick->trimmer);
    free(tick->subjects);
    free(tick->revisions);
    free(tick->others);
    free(tick);
}

// Printing

struct report {
    const struct ps_tick *tick;
    struct ps_table *table;
    struct ps_ranking states; // grouped by subject and thread
    uint64_t top;
    uint32_t other_count;
    char *who; // the subject thread, in words

    const char *view;
    struct ps_ranked subject;
};

// `thread` is NULL when there is no other, and `state` is zeroed for a thread never seen.
static void write_state(const struct report *report, const struct ps_thread_info *thread, uint64_t seen,
                        struct ps_ranked state)
{
    const bool is_text = ps_table_format_of(report->table) == PS_TABLE_TEXT;
    const char *from = is_text ? ps_text_find_last(state.name, " from ") : NULL;
    char *call = NULL;
    if (from)
        call = ps_table_call(report->table, ps_text_between(state.name.bytes, from),
                             ps_text_of(from + strlen(" from ")));
    const struct ps_cell cells[] = {
        ps_cell_text(ps_text_of(report->view)),
        ps_cell_count(report->subject.count),
        thread ? ps_cell_count(thread->tid) : (struct ps_cell){0},
        ps_cell_count(seen),
        ps_cell_count(state.count),
        ps_cell_real(ps_percent(state.count, seen)),
        ps_cell_text(report->subject.name),
        ps_cell_text(call ? ps_text_of(call) : state.name),
    };
    if (seen > 0 || !is_text)
        ps_table_row(report->table, cells);
    free(call);
}

static void write_thread_heading(const struct report *report, const struct ps_thread_info *thread,
                                 uint64_t seen)
{
    char *description = ps_thread_describe_in(report->table, thread);
    if (seen > 0) {
        char *heading = ps_format("thread %s: %" PRIu64 " tick%s", description, seen, ps_plural(seen));
        ps_table_headings(report->table, heading);
        free(heading);
    } else if (report->subject.count > 0) {
        ps_table_paragraph(report->table, "  thread %s: never seen in these ticks", description);
    }
    free(description);
}

static void write_thread(const struct report *report, const struct ps_thread_info *thread)
{
    const struct ps_ranking states =
        ps_ranking_group(&report->states, ps_ranking_key(report->subject.id, thread->index));
    const uint64_t shown = PS_MIN(states.count, report->top);
    uint64_t seen = 0;
    for (size_t i = 0; i < states.count; i++)
        seen += states.rows[i].count;
    ps_table_gap(report->table);
    write_thread_heading(report, thread, seen);
    if (seen == 0)
        write_state(report, thread, 0, (struct ps_ranked){0});
    for (size_t i = 0; i < shown; i++)
        write_state(report, thread, seen, states.rows[i]);
    ps_table_left_out(report->table, states.count - shown);
}

// A thread that seldom works may still have done so in just the subject's ticks.
static bool is_folded(const struct report *report, const struct ps_thread_info *thread)
{
    enum { TICKS_FOR_EACH_STRAY = 10 };
    return ps_table_is_brief(&report->tick->style) &&
           ps_overview_is_idle(report->tick->subject_thread.overview, thread) &&
           thread->samples - thread->resting <= report->subject.count / TICKS_FOR_EACH_STRAY;
}

static void write_subject(struct report *report, struct ps_ranked subject, const char *doing)
{
    const struct ps_subject_thread *subject_thread = &report->tick->subject_thread;
    report->subject = subject;
    ps_table_gap(report->table);
    ps_table_title(report->table, "%" PRIu64 " tick%s (%.1f%%): %s %s %s", subject.count,
                   ps_plural(subject.count),
                   ps_percent(subject.count, ps_tick_tracker_subject_samples(subject_thread->ticks)),
                   report->who, doing, ps_table_name(report->table, subject.name, strlen("== ")));
    struct ps_idle_threads idle = {0};
    if (report->other_count == 0)
        write_state(report, NULL, 0, (struct ps_ranked){0});
    for (uint32_t rank = 0; rank < ps_overview_thread_count(subject_thread->overview); rank++) {
        const struct ps_thread_info *thread = ps_overview_thread(subject_thread->overview, rank);
        if (ps_tick_tracker_is_subject(subject_thread->ticks, thread))
            continue;
        if (is_folded(report, thread))
            ps_idle_threads_add(&idle, thread->tid);
        else
            write_thread(report, thread);
    }
    ps_idle_threads_write(&idle, report->table);
}

static uint64_t ticks_of(const struct ps_tick *tick, uint32_t subject)
{
    const uint64_t *ticks = ps_map_get(tick->subject_ticks, PS_KEY(subject));
    return ticks ? *ticks : 0;
}

static struct ps_ranking rank_callers(const struct ps_tick *tick)
{
    struct ps_ranking callers = {0};
    for (uint32_t label = 0; label < ps_label_table_count(tick->labels); label++) {
        const uint32_t subject = (uint32_t)tick->subject_thread.pairs.count + label;
        const uint64_t count = ticks_of(tick, subject);
        if (count > 0)
            ps_ranking_add(&callers,
                           (struct ps_ranked){0, count, ps_label_table_text(tick->labels, label), subject});
    }
    ps_ranking_sort(&callers);
    return callers;
}

static void write_outside_view(struct report *report)
{
    ps_table_gap(report->table);
    if (report->other_count == 0) {
        ps_table_paragraph(report->table, "There is no other thread to compare %s with.", report->who);
        return;
    }
    struct ps_ranking callers = rank_callers(report->tick);
    const uint64_t shown = PS_MIN(callers.count, report->top), left_out = callers.count - shown;
    ps_table_paragraph(report->table,
                       callers.count ? "What the other threads did while %s was outside the program:"
                                     : "No sample shows %s outside the program.",
                       report->who);
    report->view = "outside";
    for (size_t i = 0; i < shown; i++)
        write_subject(report, callers.rows[i], "called out from");
    ps_table_gap(report->table);
    if (left_out > 0)
        ps_table_paragraph(report->table, "... and %" PRIu64 " more function%s that called out (see --top)",
                           left_out, ps_plural(left_out));
    free(callers.rows);
}

static void write_pair_view(struct report *report)
{
    const struct ps_subject_thread *subject_thread = &report->tick->subject_thread;
    struct ps_map *written = ps_map_create(0);
    report->view = "pair";
    for (uint32_t i = 0; i < subject_thread->pairs.count; i++) {
        const struct ps_text label = ps_query_label(subject_thread->pairs.queries[i]);
        bool is_new = false;
        if (label.bytes)
            ps_map_add(written, label, &is_new);
        if (is_new)
            write_subject(report, (struct ps_ranked){0, ticks_of(report->tick, i), label, i},
                          "was in or under");
    }
    ps_map_destroy(written);
}

static struct ps_ranking rank_states(const struct ps_tick *tick)
{
    struct ps_ranking states = {0};
    for (uint32_t id = 0; id < ps_map_count(tick->meeting_ticks); id++) {
        const struct meeting meeting = *(const struct meeting *)ps_map_key_struct(tick->meeting_ticks, id);
        ps_ranking_add(&states, (struct ps_ranked){ps_ranking_key(meeting.subject, meeting.thread),
                                                   *(const uint64_t *)ps_map_value(tick->meeting_ticks, id),
                                                   ps_label_table_text(tick->labels, meeting.state), id});
    }
    ps_ranking_sort(&states);
    return states;
}

static void write_views(const struct ps_tick *tick, struct ps_table *table)
{
    const struct ps_subject_thread *subject_thread = &tick->subject_thread;
    struct report report = {tick, table, rank_states(tick), .top = ps_table_top(&tick->style, USUAL_TOP)};
    for (uint32_t rank = 0; rank < ps_overview_thread_count(subject_thread->overview); rank++)
        report.other_count += !ps_tick_tracker_is_subject(subject_thread->ticks,
                                                          ps_overview_thread(subject_thread->overview, rank));
    const struct ps_subject_choice subject = ps_tick_tracker_subject(subject_thread->ticks);
    report.who = subject.is_chosen ? ps_format("thread %" PRIu32, subject.tid) : ps_format("the main thread");
    const struct ps_cell widest[PS_COUNT(columns)] = {
        [TICKS_COLUMN] = ps_cell_count(ps_tick_tracker_subject_samples(subject_thread->ticks))};
    ps_table_fit(table, widest);
    // A reader wants first what was asked for by name. Scripts rely on the other order.
    const bool is_text = tick->style.format == PS_TABLE_TEXT;
    if (is_text)
        write_pair_view(&report);
    write_outside_view(&report);
    if (!is_text)
        write_pair_view(&report);
    free(report.who);
    free(report.states.rows);
}

bool ps_tick_write(struct ps_tick *tick, struct ps_output *output, struct ps_error *error)
{
    const struct ps_subject_thread *subject_thread = &tick->subject_thread;
    ps_tick_tracker_end(subject_thread->ticks);
    revise_pairs(tick);
    ps_overview_finish(subject_thread->overview);
    struct ps_table *table = ps_table_start(output, &tick->style, columns, PS_COUNT(columns));
    ps_overview_write(subject_thread->overview, table, error);
    ps_table_member(table, "subject_samples",
                    ps_cell_count(ps_tick_tracker_subject_samples(subject_thread->ticks)));
    if (ps_overview_sample_count(subject_thread->overview) > 0)
        write_views(tick, table);
    return ps_table_finish(table, error) && ps_subject_thread_check(subject_thread, error);
}
