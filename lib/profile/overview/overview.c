// Following a stream's captures, spans and threads.
#include "profstream/profile/overview/captures.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/base/map.h"
#include "profstream/profile/functions/descriptions.h"
#include "profstream/stream/modules.h"

#include <inttypes.h>

enum { RECENT_THREADS = 251 }; // a prime, since Windows ids are multiples of four

struct thread {
    struct ps_thread_info shown;
    uint32_t rank;
    size_t capture; // the last that sampled it
    uint64_t capture_samples;
    uint64_t start_address;
    uint64_t rest_place, rest_lead; // the leader of a Boyer-Moore majority vote on where it waits
    bool awaits_place;
    struct thread *next_unplaced;
};

// What is gathered while one capture is read.
struct reading {
    bool has_begun;
    struct ps_capture_facts facts;
    struct ps_coverage coverage;
    struct thread *unplaced; // threads whose start waits for the modules
};

struct ps_overview {
    struct reading reading;
    struct ps_modules *modules;
    struct ps_system_code *system;
    struct ps_descriptions *descriptions;
    struct ps_symbol_table *symbols;   // or NULL
    struct ps_capture_facts *captures; // those that have ended
    size_t capture_count, capture_capacity;
    struct ps_span span;
    uint64_t sample_count, left_out;
    uint64_t flags;

    struct ps_map *threads; // by tid, to a pointer
    struct thread *recent[RECENT_THREADS];
    struct thread **ranked;
};

struct ps_overview *ps_overview_create(void)
{
    struct ps_overview *overview = ps_alloc(1, sizeof *overview);
    overview->modules = ps_modules_create();
    overview->system = ps_system_code_create();
    overview->descriptions = ps_descriptions_create();
    overview->threads = ps_map_create(sizeof(struct thread *));
    return overview;
}

struct ps_symbol_table *ps_overview_symbols(struct ps_overview *overview)
{
    if (!overview->symbols)
        overview->symbols = ps_symbol_table_create();
    return overview->symbols;
}

struct ps_text ps_overview_description(const struct ps_overview *overview, struct ps_text label)
{
    return ps_description_of(overview->descriptions, label);
}

struct ps_system_code *ps_overview_system(const struct ps_overview *overview)
{
    return overview->system;
}

static struct thread *thread_at(const struct ps_overview *overview, uint32_t index)
{
    return *(struct thread **)ps_map_value(overview->threads, index);
}

static void free_facts(struct ps_capture_facts *facts)
{
    for (size_t i = 0; i < facts->image_count; i++)
        free(facts->images[i]);
    free(facts->images);
    free(facts->header);
    free(facts->recorded);
}

void ps_overview_destroy(struct ps_overview *overview)
{
    if (!overview)
        return;
    for (uint32_t i = 0; i < ps_overview_thread_count(overview); i++) {
        struct thread *thread = thread_at(overview, i);
        free(thread->shown.name);
        free(thread->shown.start);
        free(thread);
    }
    for (size_t i = 0; i < overview->capture_count; i++)
        free_facts(&overview->captures[i]);
    free_facts(&overview->reading.facts);
    free(overview->reading.coverage.span_line);
    free(overview->captures);
    free(overview->ranked);
    ps_map_destroy(overview->threads);
    ps_modules_destroy(overview->modules);
    ps_system_code_destroy(overview->system);
    ps_symbol_table_destroy(overview->symbols);
    ps_descriptions_destroy(overview->descriptions);
    free(overview);
}

// Threads

static struct thread *find_or_add_thread(struct ps_overview *overview, uint32_t tid, struct ps_error *error)
{
    uint32_t index = ps_map_find(overview->threads, PS_KEY(tid));
    if (index == PS_NO_ID && ps_overview_thread_count(overview) == PS_MAX_THREADS) {
        ps_fail(error, "more threads than the limit of %d", PS_MAX_THREADS);
        return NULL;
    }
    if (index == PS_NO_ID) {
        index = ps_map_add(overview->threads, PS_KEY(tid), NULL);
        struct thread *thread = ps_alloc(1, sizeof *thread);
        thread->shown = (struct ps_thread_info){.index = index, .tid = tid};
        *(struct thread **)ps_map_value(overview->threads, index) = thread;
    }
    return thread_at(overview, index);
}

static inline struct thread *find_thread(struct ps_overview *overview, uint32_t tid, struct ps_error *error)
{
    struct thread **recent = &overview->recent[tid % RECENT_THREADS];
    if (!*recent || (*recent)->shown.tid != tid)
        *recent = find_or_add_thread(overview, tid, error);
    return *recent;
}

uint32_t ps_overview_index(const struct ps_overview *overview, uint32_t tid)
{
    const struct thread *recent = overview->recent[tid % RECENT_THREADS];
    return recent && recent->shown.tid == tid ? recent->shown.index
                                              : ps_map_find(overview->threads, PS_KEY(tid));
}

static void replace(char **string, char *newer)
{
    if (!newer)
        return;
    free(*string);
    *string = newer;
}

static void list_thread(struct reading *reading, struct thread *thread, const struct ps_note *note)
{
    thread->shown.is_listed = true;
    replace(&thread->shown.name, ps_note_string(note, "name"));
    replace(&thread->shown.start, ps_note_string(note, "label"));
    if (thread->shown.start || !ps_note_number(note, "start", &thread->start_address) || thread->awaits_place)
        return;
    thread->awaits_place = true;
    thread->next_unplaced = reading->unplaced;
    reading->unplaced = thread;
}

static void place_start(struct thread *thread, const struct ps_modules *modules)
{
    const uint64_t address = thread->start_address;
    const struct ps_module *module = ps_modules_at(modules, address);
    thread->awaits_place = false;
    if (!thread->shown.start)
        thread->shown.start = module ? ps_format("%s+0x%" PRIx64, module->name, address - module->base)
                                     : ps_format("0x%08" PRIx64, address);
}

static bool note_thread(struct ps_overview *overview, const struct ps_note *note, struct ps_error *error)
{
    uint64_t tid = 0;
    if (!ps_note_number(note, note->kind == PS_NOTE_CAPTURE ? "main" : "tid", &tid))
        return true;
    struct thread *thread = find_thread(overview, (uint32_t)tid, error);
    if (!thread)
        return false;
    if (note->kind == PS_NOTE_CAPTURE)
        thread->shown.is_main = true;
    else if (note->kind == PS_NOTE_EXIT)
        thread->shown.has_exited |= ps_note_number(note, "tick", &thread->shown.exit_tick);
    else
        list_thread(&overview->reading, thread, note);
    return true;
}

static int compare_threads(const void *left, const void *right)
{
    const struct ps_thread_info *a = &(*(struct thread *const *)left)->shown;
    const struct ps_thread_info *b = &(*(struct thread *const *)right)->shown;
    if (a->is_main != b->is_main)
        return a->is_main ? -1 : 1;
    return a->samples != b->samples ? PS_COMPARE(b->samples, a->samples) : PS_COMPARE(a->index, b->index);
}

// Captures

struct ps_span ps_overview_present_span(const struct ps_overview *overview)
{
    return ps_coverage_span(&overview->reading.coverage);
}

static void end_capture(struct ps_overview *overview)
{
    struct reading *reading = &overview->reading;
    for (struct thread *thread = reading->unplaced; thread; thread = thread->next_unplaced)
        place_start(thread, overview->modules);
    if (reading->has_begun) {
        reading->facts.extent = *ps_coverage_extent(&reading->coverage);
        reading->facts.span = ps_overview_present_span(overview);
        ps_span_add(&overview->span, &reading->facts.span);
        overview->captures = ps_grow(overview->captures, &overview->capture_capacity,
                                     overview->capture_count + 1, sizeof *overview->captures);
        overview->captures[overview->capture_count++] = reading->facts;
    }
    free(reading->coverage.span_line);
    *reading = (struct reading){0};
    ps_modules_clear(overview->modules);
}

static bool note_image(struct reading *reading, const struct ps_note *note, struct ps_error *error)
{
    struct ps_capture_facts *facts = &reading->facts;
    if (facts->image_count == PS_MAX_MODULES)
        return ps_fail(error, "more images than the limit of %d", PS_MAX_MODULES);
    facts->images = ps_grow(facts->images, &facts->image_capacity, facts->image_count + 1, sizeof(char *));
    facts->images[facts->image_count++] = ps_text_copy(note->line);
    reading->has_begun = true;
    return true;
}

bool ps_overview_note(struct ps_overview *overview, const struct ps_note *note, struct ps_error *error)
{
    struct reading *reading = &overview->reading;
    ps_system_code_note(overview->system, note);
    if (!ps_descriptions_note(overview->descriptions, note, error))
        return false;
    if (overview->symbols) {
        ps_symbol_table_note(overview->symbols, note);
        if (!ps_symbol_table_check(overview->symbols, error))
            return false;
    }
    switch (note->kind) {
    case PS_NOTE_START:
        end_capture(overview);
        if (overview->capture_count < PS_MAX_CAPTURES)
            return true;
        return ps_fail(error, "more captures than the limit of %d", PS_MAX_CAPTURES);
    case PS_NOTE_CAPTURE:
        reading->has_begun = true;
        replace(&reading->facts.header, ps_text_copy(note->line));
        return note_thread(overview, note, error);
    case PS_NOTE_THREAD:
    case PS_NOTE_EXIT:
        return note_thread(overview, note, error);
    case PS_NOTE_MODULE:
        return ps_modules_add_note(overview->modules, note, reading->coverage.tick_runs > 0, error);
    case PS_NOTE_IMAGE:
        return note_image(reading, note, error);
    case PS_NOTE_SPAN:
        replace(&reading->coverage.span_line, ps_text_copy(note->line));
        return true;
    case PS_NOTE_RECORDED:
        reading->has_begun = true;
        replace(&reading->facts.recorded, ps_text_copy(note->line));
        return true;
    default:
        return true;
    }
}

// A capture may not say who waits, so to stay at one instruction outside the program counts as waiting. The
// length of the stack's text is a cheap way to tell the callers of one system call apart.
static void count_rest(struct thread *thread, const struct ps_sample *sample)
{
    const uint64_t place = sample->ip ^ (uint64_t)sample->stack.length << 48;
    if (thread->rest_lead > 0 && place == thread->rest_place) {
        thread->rest_lead++;
        thread->shown.resting++;
    } else if (thread->rest_lead > 0) {
        thread->rest_lead--;
    } else if (sample->flags & (PS_FLAG_WAITING | PS_FLAG_OUTSIDE)) {
        thread->rest_place = place;
        thread->rest_lead = thread->shown.resting = 1;
    }
}

static void count_sample(struct thread *thread, size_t capture, const struct ps_sample *sample)
{
    thread->capture_samples = (thread->capture == capture ? thread->capture_samples : 0) + 1;
    thread->capture = capture;
    thread->shown.is_main |= (sample->flags & PS_FLAG_MAIN) != 0;
    thread->shown.samples++;
    thread->shown.outside += (sample->flags & PS_FLAG_OUTSIDE) != 0;
    thread->shown.broken += (sample->flags & PS_FLAG_BROKEN) != 0;
    thread->shown.by_rule += (sample->flags & (PS_FLAG_BY_RULE | PS_FLAG_BROKEN)) == PS_FLAG_BY_RULE;
    thread->shown.waiting += (sample->flags & PS_FLAG_WAITING) != 0;
    thread->shown.queued += (sample->flags & PS_FLAG_QUEUED) != 0;
    thread->shown.left_out += ps_is_left_out(sample);
    thread->shown.dropped += sample->dropped;
}

const struct ps_thread_info *ps_overview_sample(struct ps_overview *overview, const struct ps_sample *sample,
                                                struct ps_error *error)
{
    struct thread *thread = find_thread(overview, sample->tid, error);
    if (!thread)
        return NULL;
    count_sample(thread, overview->capture_count, sample);
    count_rest(thread, sample);
    overview->sample_count++;
    overview->left_out += ps_is_left_out(sample);
    overview->flags |= sample->flags;
    struct reading *reading = &overview->reading;
    reading->has_begun = true;
    ps_coverage_add(&reading->coverage, sample, thread->capture_samples);
    return &thread->shown;
}

void ps_overview_finish(struct ps_overview *overview)
{
    end_capture(overview);
    const uint32_t count = ps_overview_thread_count(overview);
    overview->ranked = ps_resize(overview->ranked, (size_t)count + 1, sizeof(struct thread *));
    for (uint32_t i = 0; i < count; i++)
        overview->ranked[i] = thread_at(overview, i);
    ps_sort(overview->ranked, count, sizeof(struct thread *), compare_threads);
    for (uint32_t i = 0; i < count; i++)
        overview->ranked[i]->rank = i;
}

// Results

double ps_cost_ms(const struct ps_cost *cost, const struct ps_overview *overview)
{
    if (cost->unpriced == 0)
        return cost->ms;
    const struct ps_span *span = &overview->captures[cost->capture].span;
    return cost->ms + (double)cost->unpriced * ps_ratio((double)span->us / 1000, span->ticks);
}

void ps_cost_add(struct ps_cost *cost, const struct ps_overview *overview, uint64_t samples)
{
    if (cost->capture != overview->capture_count)
        *cost = (struct ps_cost){cost->samples, 0, overview->capture_count, ps_cost_ms(cost, overview)};
    cost->samples += samples;
    cost->unpriced += samples;
}

struct ps_cell ps_overview_per_frame(const struct ps_overview *overview, double ms)
{
    const struct ps_span *span = &overview->span;
    return ps_cell_if(span->frames > 0 && !span->lacks_frames && !span->is_merged,
                      ps_cell_real(ps_ratio(ms, span->frames)));
}

struct ps_span ps_overview_span(const struct ps_overview *overview)
{
    return overview->span;
}

uint64_t ps_overview_sample_count(const struct ps_overview *overview)
{
    return overview->sample_count;
}

uint64_t ps_overview_counted_samples(const struct ps_overview *overview)
{
    return overview->sample_count - overview->left_out;
}

uint64_t ps_overview_flags(const struct ps_overview *overview)
{
    return overview->flags;
}

uint32_t ps_overview_thread_count(const struct ps_overview *overview)
{
    return ps_map_count(overview->threads);
}

const struct ps_thread_info *ps_overview_thread(const struct ps_overview *overview, uint32_t rank)
{
    return &overview->ranked[rank]->shown;
}

uint32_t ps_overview_rank(const struct ps_overview *overview, uint32_t index)
{
    return thread_at(overview, index)->rank;
}

bool ps_overview_is_idle(const struct ps_overview *overview, const struct ps_thread_info *thread)
{
    // A thread that sleeps in a loop is now and then caught on its way round.
    enum { SAMPLES_FOR_EACH_STRAY = 100 };
    return ps_overview_rank(overview, thread->index) > 0 && !thread->is_main && thread->samples > 0 &&
           thread->samples - thread->resting <= thread->samples / SAMPLES_FOR_EACH_STRAY;
}

size_t ps_overview_capture_count(const struct ps_overview *overview)
{
    return overview->capture_count;
}

const struct ps_capture_facts *ps_overview_capture(const struct ps_overview *overview, size_t index)
{
    return &overview->captures[index];
}
