// Matching a FUNCTION against the labels of a stream.
#include "profstream/profile/functions/query.h"

#include "profstream/base/name_match.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"

#include <inttypes.h>

enum { MATCHES_LISTED = 12, MOST_WORD_BYTES = 30 };

struct ps_query {
    const char *text;
    const struct ps_symbol_table *symbols;
    bool is_address, is_label;
    uint64_t address;
    bool has_extents;         // `#function` notes came
    bool capture_has_extents; // and in the present capture
    uint64_t start;           // of the function that holds the address, as far as is known
    struct ps_buffer needle;  // a part of every label that matches
    struct ps_label_table *matches;
    enum ps_name_match likeness; // of the best match
    bool has_answered; // a caller was told of a match, which a better one can then no longer replace

    // For the advice after a miss.
    struct ps_label_table *near;
    uint64_t ghidra_base; // the address less this is in the first of `near`
};

struct ps_query *ps_query_create(const char *text, struct ps_overview *overview)
{
    struct ps_query *query = ps_alloc(1, sizeof *query);
    const struct ps_text whole = ps_text_of(text);
    query->text = text;
    query->is_address = ps_text_address(whole, &query->address);
    query->is_label = ps_label_parse(whole).has_start;
    query->matches = ps_label_table_create();
    query->near = ps_label_table_create();
    query->symbols = ps_overview_symbols(overview);
    query->start = query->address;
    if (query->is_address)
        ps_buffer_format(&query->needle, "%" PRIx64, query->address);
    else
        ps_buffer_add(&query->needle, whole);
    return query;
}

void ps_query_destroy(struct ps_query *query)
{
    if (!query)
        return;
    ps_buffer_free(&query->needle);
    ps_label_table_destroy(query->matches);
    ps_label_table_destroy(query->near);
    free(query);
}

static enum ps_name_match exactly_if(bool is_same)
{
    return is_same ? PS_LIKE_EXACTLY : PS_UNLIKE;
}

static enum ps_name_match likeness_of_name(const struct ps_query *query, struct ps_text label)
{
    struct ps_text typed = ps_text_of(query->text);
    if (ps_text_equal(label, typed))
        return PS_LIKE_EXACTLY;
    const struct ps_label parts = ps_label_parse(label);
    // A label may be given without its translation, but never without its module.
    if (query->is_label)
        return exactly_if(
            label.bytes && parts.also_id.length > 0 &&
            ps_text_equal(ps_text_between(label.bytes, parts.also_id.bytes - strlen(" [")), typed));
    if (parts.name.length == 0)
        return exactly_if(ps_text_equal(parts.module, typed));
    const size_t prefix = parts.module.bytes ? (size_t)(parts.name.bytes - parts.module.bytes) : 0;
    if (prefix > 0 && prefix < typed.length && memcmp(typed.bytes, parts.module.bytes, prefix) == 0)
        typed = (struct ps_text){typed.bytes + prefix, typed.length - prefix};
    return ps_name_match(parts.name, typed);
}

// Keeps the label if no other is a better match, and says whether it did.
static bool offer(struct ps_query *query, struct ps_text label, enum ps_name_match likeness)
{
    if (likeness == PS_UNLIKE || likeness < query->likeness)
        return false;
    if (likeness > query->likeness && !query->has_answered) {
        ps_label_table_destroy(query->matches);
        query->matches = ps_label_table_create();
    }
    query->likeness = likeness;
    ps_label_table_add(query->matches, label);
    return true;
}

static bool try_label(struct ps_query *query, struct ps_text label)
{
    if (ps_text_equal(label, ps_query_label(query)) && label.length > 0)
        return true;
    if (!query->is_address)
        return offer(query, label, likeness_of_name(query, label));
    const struct ps_label parts = ps_label_parse(label);
    return offer(
        query, label,
        exactly_if((parts.has_start && parts.start == query->start) || ps_text_is(parts.name, query->text)));
}

static void seek(struct ps_query *query, struct ps_text needle)
{
    query->needle.length = 0;
    ps_buffer_add(&query->needle, needle);
}

static bool holds(const struct ps_declaration *function, uint64_t address)
{
    const struct ps_range range = function->range;
    return function->has_start && (range.start == address || (range.start < address && address < range.end));
}

static void try_extent(struct ps_query *query, const struct ps_stream_symbol *symbol)
{
    const struct ps_declaration *function = &query->symbols->latest;
    const struct ps_text label = ps_text_of(symbol->label);
    const bool is_at_zero =
        symbol->image != PS_NO_ID && ps_image_of(query->symbols, symbol->image)->is_at_zero;
    // Where Ghidra loads a position-independent ELF of 64 and of 32 bits.
    static const uint64_t ghidra_bases[] = {0x100000, 0x10000};
    if (holds(function, query->address)) {
        offer(query, label, PS_LIKE_EXACTLY);
        query->start = function->range.start;
        // A name that starts with FUN_ need not contain its start, so the label itself is sought.
        seek(query, label);
    } else if (ps_text_is(ps_label_parse(label).name, query->text)) {
        offer(query, label, PS_LIKE_EXACTLY);
        seek(query, label);
    }
    for (size_t i = 0; i < PS_COUNT(ghidra_bases) && !query->ghidra_base; i++) {
        if (is_at_zero && query->address >= ghidra_bases[i] &&
            holds(function, query->address - ghidra_bases[i])) {
            query->ghidra_base = ghidra_bases[i];
            ps_label_table_add(query->near, label);
        }
    }
}

static void try_name(struct ps_query *query, const struct ps_stream_symbol *symbol)
{
    const struct ps_text typed = ps_text_of(query->text), label = ps_text_of(symbol->label);
    enum ps_name_match likeness = likeness_of_name(query, label);
    if (likeness < PS_LIKE_BARE && ps_text_equal(ps_text_of(symbol->linker_name), typed))
        likeness = PS_LIKE_BARE;
    if (offer(query, label, likeness))
        seek(query, ps_text_search(label, typed) ? typed : label);
    else if (ps_label_table_count(query->near) <= MATCHES_LISTED && ps_name_is_near(label, typed))
        ps_label_table_add(query->near, label);
}

void ps_query_note(struct ps_query *query, const struct ps_note *note)
{
    if (note->kind == PS_NOTE_START)
        query->capture_has_extents = false;
    if (note->kind != PS_NOTE_FUNCTION)
        return;
    query->has_extents = query->capture_has_extents = true;
    if (query->symbols->latest.symbol == PS_NO_ID)
        return;
    const struct ps_stream_symbol *symbol = ps_symbol_of(query->symbols, query->symbols->latest.symbol);
    if (query->is_address)
        try_extent(query, symbol);
    else
        try_name(query, symbol);
}

bool ps_query_try(struct ps_query *query, struct ps_text stack)
{
    const struct ps_text needle = ps_buffer_text(&query->needle);
    const char *end = stack.bytes + stack.length;
    bool found = false;
    for (const char *hit; (hit = ps_text_search(stack, needle));) {
        const char *separator = memchr(hit, ';', (size_t)(end - hit));
        struct ps_text through_hit = ps_text_between(stack.bytes, separator ? separator : end);
        found |= try_label(query, ps_stack_pop(&through_hit));
        if (!separator)
            break;
        stack = ps_text_between(separator + 1, end);
    }
    return found;
}

bool ps_query_search(struct ps_query *query, struct ps_text stack)
{
    const bool found = ps_query_try(query, stack);
    query->has_answered |= found;
    return found;
}

void ps_query_peek(struct ps_query *query, struct ps_text stack)
{
    if (!query->capture_has_extents || ps_label_table_count(query->matches) == 0)
        ps_query_try(query, stack);
}

uint32_t ps_query_revision(const struct ps_query *query)
{
    return query->likeness;
}

bool ps_query_is_ambiguous(const struct ps_query *query)
{
    return ps_label_table_count(query->matches) > 1;
}

struct ps_text ps_query_label(const struct ps_query *query)
{
    return ps_label_table_count(query->matches) == 1 ? ps_label_table_text(query->matches, 0)
                                                     : (struct ps_text){0};
}

static void add_list(struct ps_buffer *text, const struct ps_label_table *labels)
{
    const uint32_t count = ps_label_table_count(labels);
    for (uint32_t i = 0; i < PS_MIN(count, MATCHES_LISTED); i++)
        ps_buffer_format(text, "%s%s", i ? "; " : "", ps_label_table_text(labels, i).bytes);
    ps_buffer_add_string(text, count > MATCHES_LISTED ? "; ..." : "");
}

static void explain_miss(const struct ps_query *query, struct ps_buffer *text)
{
    ps_buffer_add_string(text, "was not found among the sampled functions; ");
    if (query->ghidra_base)
        ps_buffer_format(text,
                         "Ghidra adds 0x%" PRIx64 " to a position-independent ELF, so try 0x%" PRIx64 ", in ",
                         query->ghidra_base, query->address - query->ghidra_base);
    else if (query->is_address)
        ps_buffer_add_string(
            text, query->has_extents ? "none holds that address"
                                     : "without the #function notes, an address must be a function's start");
    else if (ps_label_table_count(query->near) > 0)
        ps_buffer_add_string(text, "these are near: ");
    else
        ps_buffer_add_string(text, "give a name as ps-tally shows it, a whole label, or 0x and an address");
    add_list(text, query->near);
}

bool ps_query_check(const struct ps_query *query, struct ps_error *error)
{
    const uint32_t count = ps_label_table_count(query->matches);
    if (count == 1)
        return true;
    struct ps_buffer text = {0};
    if (count == 0)
        explain_miss(query, &text);
    else
        ps_buffer_format(&text, "is ambiguous; give the %swhole label of one of these %" PRIu32 ": ",
                         query->is_address ? "" : "address or the ", count);
    add_list(&text, query->matches);
    ps_fail_placed(error, "'%s' %s", query->text, ps_buffer_string(&text));
    ps_buffer_free(&text);
    return false;
}

// Says whether `word` selects `label`, and nothing else that the stream has shown.
static bool selects(struct ps_overview *overview, const struct ps_label_table *labels, struct ps_text label,
                    const char *word)
{
    struct ps_query *query = ps_query_create(word, overview);
    for (uint32_t id = 0; id < ps_label_table_count(labels); id++)
        try_label(query, ps_label_table_text(labels, id));
    for (uint32_t id = 0; id < ps_map_count(query->symbols->symbols); id++) {
        const struct ps_stream_symbol *symbol = ps_symbol_of(query->symbols, id);
        if (!query->is_address)
            try_name(query, symbol);
        for (size_t i = 0; query->is_address && i < symbol->piece_count; i++)
            if (holds(&(struct ps_declaration){id, true, symbol->pieces[i]}, query->address))
                offer(query, ps_text_of(symbol->label), PS_LIKE_EXACTLY);
    }
    const bool is_alone = ps_text_equal(ps_query_label(query), label);
    ps_query_destroy(query);
    return is_alone;
}

char *ps_query_word_for(struct ps_overview *overview, const struct ps_label_table *labels, uint32_t id)
{
    const struct ps_text label = ps_label_table_text(labels, id);
    const struct ps_label parts = ps_label_parse(label);
    char *word = ps_text_copy(parts.name);
    // A name that had to be cleaned is spelled otherwise in the stream.
    const bool is_cleaned = strchr(word, '?') || strstr(word, "\xef\xbf\xbd");
    if (*word && parts.name.length <= MOST_WORD_BYTES && !is_cleaned &&
        selects(overview, labels, label, word))
        return word;
    free(word);
    word = ps_format("0x%" PRIx64, parts.start);
    if (parts.has_start && selects(overview, labels, label, word))
        return word;
    free(word);
    return ps_text_copy(label);
}
