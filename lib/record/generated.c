// Writing `#generated` notes. Each address is followed once, and all of that takes a small share of the time.
#include "generated.h"

#include "dump/access.h"
#include "system.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/x86/flow.h"

enum {
    // Following takes one part in TIME_SHARE of the time, and at most BURST_US of that at once.
    TIME_SHARE = 50,
    BURST_US = 100000,
    MOST_CHARGE_US = 1000, // for one address, so that being preempted meanwhile costs little

    // A compiler may put other code in the same place, so a few bytes there are read again now and then.
    MEMORY_US = 1000000,
    SPAN_US = 5000000,
    SPANS = 16,
};

struct known_address {
    uint64_t first_bytes, checked_us;
};

// Addresses of one function that all unwind by its frame pointer, as do those between them. A software
// renderer's shaders are so long that following each address would double the recorder's cost.
struct span {
    uint64_t first, last, since_us;
    struct ps_flow flow;
};

struct ps_generated_code {
    struct span spans[SPANS];
    const struct ps_word_filter *filter;
    struct ps_byte_source memory;
    uint32_t bits;
    struct ps_map *known; // by address
    uint64_t paid_us;     // when the time spent so far will have been earned
};

struct ps_generated_code *ps_generated_code_create(const struct ps_recorded_program *program,
                                                   const struct ps_word_filter *filter)
{
    struct ps_generated_code *code = ps_alloc(1, sizeof *code);
    *code = (struct ps_generated_code){
        .filter = filter, .bits = program->bits, .known = ps_map_create(sizeof(struct known_address))};
    ps_byte_source_open_memory(&code->memory, program->memory);
    return code;
}

void ps_generated_code_destroy(struct ps_generated_code *code)
{
    if (!code)
        return;
    ps_byte_source_close(&code->memory);
    ps_map_destroy(code->known);
    free(code);
}

static size_t read_code(const void *context, uint64_t address, uint8_t *bytes, size_t size)
{
    const struct ps_generated_code *code = context;
    if (!ps_word_filter_is_anonymous(code->filter, address))
        return 0;
    return code->memory.read(code->memory.handle, address, bytes, size);
}

static struct ps_flow follow(const struct ps_generated_code *code, uint64_t address)
{
#ifdef _WIN32
    // The recorder for Windows is built without a decoder, so a page must do for a region.
    (void)code;
    return (struct ps_flow){.region = address | 0xfff};
#else
    return ps_follow_flow(&(struct ps_flow_source){read_code, code, code->bits}, address);
#endif
}

static struct ps_flow flow_at(struct ps_generated_code *code, uint64_t address, uint64_t now_us)
{
    struct span *const end = code->spans + SPANS, *oldest = code->spans;
    for (const struct span *span = code->spans; span < end; span++)
        if (address >= span->first && address <= span->last && now_us - span->since_us < SPAN_US)
            return span->flow;
    const struct ps_flow flow = follow(code, address);
    if (flow.never_returns || !flow.rule.has_fp || flow.rule.has_height)
        return flow;
    for (struct span *span = code->spans; span < end; span++) {
        if (span->flow.region == flow.region && span->flow.rule.above_fp == flow.rule.above_fp &&
            now_us - span->since_us < SPAN_US) {
            span->first = PS_MIN(span->first, address);
            span->last = PS_MAX(span->last, address);
            return flow;
        }
        oldest = span->since_us < oldest->since_us ? span : oldest;
    }
    *oldest = (struct span){address, address, now_us, flow};
    return flow;
}

static void add_note(struct ps_buffer *notes, uint64_t address, struct ps_flow flow)
{
    struct ps_note_draft note = ps_note_start(PS_NOTE_GENERATED);
    ps_note_add_hex(&note, "address", address);
    ps_note_add_hex(&note, "region", flow.region);
    if (flow.never_returns)
        ps_note_add_number(&note, "returns", 0);
    if (flow.rule.has_height)
        ps_note_add_number(&note, "above_sp", flow.rule.likely);
    if (flow.rule.has_fp)
        ps_note_add_number(&note, "above_fp", (uint32_t)flow.rule.above_fp);
    if (flow.rule.callers_fp != PS_FP_LOST)
        ps_note_add_number(&note, "saved_fp", (uint32_t)-flow.rule.callers_fp_at);
    ps_buffer_add(notes, ps_buffer_text(&note.line));
    ps_buffer_add_byte(notes, '\n');
    ps_buffer_free(&note.line);
}

// Returns false if the address has no note: there is no time or room for one, or the program has just ended.
static bool describe(struct ps_generated_code *code, uint64_t address, struct ps_buffer *notes)
{
    if (!ps_word_filter_is_anonymous(code->filter, address))
        return true;
    const uint64_t now_us = ps_clock_us();
    if (code->paid_us > now_us + (uint64_t)TIME_SHARE * BURST_US ||
        ps_map_count(code->known) == PS_MAX_GENERATED_ADDRESSES)
        return ps_map_get(code->known, PS_KEY(address)) != NULL;
    const struct known_address *known = ps_map_get(code->known, PS_KEY(address));
    if (known && now_us - known->checked_us < MEMORY_US)
        return true;
    uint64_t bytes = 0;
    if (!read_code(code, address, (uint8_t *)&bytes, sizeof bytes))
        return known != NULL;
    if (!known || bytes != known->first_bytes)
        add_note(notes, address, flow_at(code, address, now_us));
    *(struct known_address *)ps_map_at(code->known, PS_KEY(address)) = (struct known_address){bytes, now_us};
    code->paid_us =
        PS_MAX(code->paid_us, now_us) + TIME_SHARE * PS_MIN(ps_clock_us() - now_us, MOST_CHARGE_US);
    return true;
}

bool ps_generated_code_emit(struct ps_generated_code *code, const struct ps_sample *sample,
                            struct ps_buffer *notes)
{
    bool has_all = describe(code, sample->ip, notes);
    for (size_t i = 0; i < sample->word_count; i++)
        if ((sample->offsets[i] & PS_WORD_KIND_MASK) == PS_WORD_CODE)
            has_all &= describe(code, sample->words[i], notes);
    return has_all;
}
