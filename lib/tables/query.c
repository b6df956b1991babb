// Matching a FUNCTION against the labels of a stream.
#include "profstream/query.h"

#include "profstream/alloc.h"
#include "profstream/label.h"
#include "profstream/stacks.h"

#include <inttypes.h>

enum { MATCHES_LISTED = 12 };

struct ps_query {
    const char *text;
    bool is_address, is_label;
    uint64_t address;
    bool has_extents;         // `#function` notes came
    bool capture_has_extents; // and in the present capture
    uint64_t start;           // of the function that holds the address, as far as is known
    struct ps_buffer needle;  // a part of every label that matches
    struct ps_labels *matches;
};

static void aim_at(struct ps_query *query, uint64_t start)
{
    query->start = start;
    query->needle.length = 0;
    ps_buffer_format(&query->needle, "%" PRIx64, start);
}

struct ps_query *ps_query_create(const char *text)
{
    struct ps_query *query = ps_alloc(1, sizeof *query);
    const struct ps_text whole = ps_text_of(text);
    query->text = text;
    query->is_address = ps_text_address(whole, &query->address);
    query->is_label = ps_label_parse(whole).has_start;
    query->matches = ps_labels_create();
    if (query->is_address)
        aim_at(query, query->address);
    else
        ps_buffer_add(&query->needle, whole);
    return query;
}

void ps_query_destroy(struct ps_query *query)
{
    if (!query)
        return;
    ps_buffer_free(&query->needle);
    ps_labels_destroy(query->matches);
    free(query);
}

static bool is_named(const struct ps_query *query, struct ps_text label)
{
    const struct ps_text wanted = ps_text_of(query->text);
    if (ps_text_equal(label, wanted))
        return true;
    const struct ps_label parts = ps_label_parse(label);
    // A label may be given without its translation, but never without its module.
    if (query->is_label)
        return parts.also_id.length > 0 &&
               ps_text_equal(ps_text_between(label.bytes, parts.also_id.bytes - strlen(" [")), wanted);
    if (parts.name.length == 0)
        return ps_text_equal(parts.module, wanted);
    return ps_text_equal(parts.name, wanted) ||
           (parts.module.bytes &&
            ps_text_equal(ps_text_between(parts.module.bytes, parts.name.bytes + parts.name.length), wanted));
}

static bool is_match(const struct ps_query *query, struct ps_text label)
{
    if (ps_text_equal(label, ps_query_label(query)) && label.length > 0)
        return true;
    if (!query->is_address)
        return is_named(query, label);
    const struct ps_label parts = ps_label_parse(label);
    return parts.has_start && parts.start == query->start;
}

static bool holds_address(const struct ps_query *query, const struct ps_note *note, uint64_t *start)
{
    uint64_t end = 0;
    ps_note_number(note, "end", &end);
    return ps_note_number(note, "start", start) &&
           (*start == query->address || (*start < query->address && query->address < end));
}

void ps_query_note(struct ps_query *query, const struct ps_note *note)
{
    if (note->kind == PS_NOTE_START)
        query->capture_has_extents = false;
    if (note->kind != PS_NOTE_FUNCTION)
        return;
    query->has_extents = query->capture_has_extents = true;
    const struct ps_text label = ps_note_value(note, "label");
    uint64_t start = 0;
    if (label.length == 0 ||
        !(query->is_address ? holds_address(query, note, &start) : is_named(query, label)))
        return;
    ps_labels_add(query->matches, label);
    if (!query->is_address)
        return;
    // A name that starts with FUN_ need not spell its start, so the label itself is sought.
    query->start = start;
    query->needle.length = 0;
    ps_buffer_add(&query->needle, label);
}

bool ps_query_search(struct ps_query *query, struct ps_text stack)
{
    const struct ps_text needle = ps_buffer_text(&query->needle);
    const char *end = stack.bytes + stack.length;
    bool found = false;
    for (const char *hit; (hit = ps_text_search(stack, needle));) {
        const char *separator = memchr(hit, ';', (size_t)(end - hit));
        struct ps_text through_hit = ps_text_between(stack.bytes, separator ? separator : end);
        const struct ps_text label = ps_stack_pop(&through_hit);
        if (is_match(query, label)) {
            ps_labels_add(query->matches, label);
            found = true;
        }
        if (!separator)
            break;
        stack = ps_text_between(separator + 1, end);
    }
    return found;
}

void ps_query_glance(struct ps_query *query, struct ps_text stack)
{
    if (!query->capture_has_extents || ps_labels_count(query->matches) == 0)
        ps_query_search(query, stack);
}

bool ps_query_is_ambiguous(const struct ps_query *query)
{
    return ps_labels_count(query->matches) > 1;
}

struct ps_text ps_query_label(const struct ps_query *query)
{
    return ps_labels_count(query->matches) == 1 ? ps_labels_text(query->matches, 0) : (struct ps_text){0};
}

static bool fail_ambiguous(const struct ps_query *query, struct ps_error *error)
{
    const uint32_t count = ps_labels_count(query->matches);
    struct ps_buffer list = {0};
    for (uint32_t i = 0; i < PS_MIN(count, MATCHES_LISTED); i++)
        ps_buffer_format(&list, "%s%s", i ? "; " : "", ps_labels_text(query->matches, i).bytes);
    ps_fail_placed(error, "'%s' is ambiguous; give the %swhole label of one of these %" PRIu32 ": %s%s",
                   query->text, query->is_address ? "" : "address or the ", count, ps_buffer_string(&list),
                   count > MATCHES_LISTED ? "; ..." : "");
    ps_buffer_free(&list);
    return false;
}

bool ps_query_check(const struct ps_query *query, struct ps_error *error)
{
    if (ps_labels_count(query->matches) > 0)
        return !ps_query_is_ambiguous(query) || fail_ambiguous(query, error);
    const char *advice = "give a name as ps-tally shows it, a whole label, or 0x and an address";
    if (query->is_address)
        advice = query->has_extents ? "none holds that address"
                                    : "without the #function lines, an address must be a function's start";
    return ps_fail_placed(error, "'%s' was not found among the sampled functions; %s", query->text, advice);
}
