// Writing a database for x64dbg: comments on the hot functions and instructions, and bookmarks on the
// hottest.
//
// x64dbg finds an entry by its module's name in lower case and its offset there, so the load address does not
// matter. It evaluates whatever a comment holds between braces, so no brace from the stream goes into one.
#include "model.h"

#include "profstream/base/alloc.h"
#include "profstream/base/json.h"

#include <inttypes.h>

// The least share of the samples that earns each, as one in so many.
enum { COMMENT_ONE_IN = 1000, BOOKMARK_ONE_IN = 100 };

enum figure { FUNCTION_SELF, FUNCTION_TOTAL, INSTRUCTION, CALL_ABOVE, FIGURE_COUNT };

struct place {
    uint64_t module, offset;
};

struct counts {
    uint64_t samples[FIGURE_COUNT];
    uint32_t last_stack[FIGURE_COUNT]; // its id plus 1, so that recursion counts once in a sample
    struct ps_text description;        // of the function that starts here
};

struct database {
    const struct ps_exporter *export;
    struct ps_map *places; // their counts
    uint64_t samples;
};

// Returns the counts there, or NULL.
static struct counts *count(struct database *database, struct ps_location location, enum figure figure,
                            uint32_t stack)
{
    const uint64_t base = ps_mappings_module(database->export->mappings, location.module)->base;
    if (location.address <= base)
        return NULL;
    const struct place place = {location.module, location.address - base};
    struct counts *counts = ps_map_at(database->places, PS_KEY(place));
    if (counts->last_stack[figure] != stack + 1)
        counts->samples[figure] += ps_stack_table_stack(database->export->stacks, stack).samples;
    counts->last_stack[figure] = stack + 1;
    return counts;
}

static void count_stack(struct database *database, uint32_t id)
{
    const struct ps_exporter *export = database->export;
    const struct ps_stack stack = ps_stack_table_stack(export->stacks, id);
    database->samples += stack.samples;
    for (size_t i = 0; i < stack.depth; i++) {
        const struct ps_location site = ps_mappings_location(export->mappings, stack.frames[i]);
        if (site.module == PS_NO_ID)
            continue;
        const bool is_leaf = i + 1 == stack.depth;
        count(database, site, is_leaf ? INSTRUCTION : CALL_ABOVE, id);
        const struct ps_text text = ps_label_table_text(export->labels, ps_stack_label(&stack, i));
        const struct ps_label label = ps_label_parse(text);
        if (!label.has_start)
            continue;
        const struct ps_location function = {site.module, label.start};
        struct counts *counts = count(database, function, FUNCTION_TOTAL, id);
        if (counts)
            counts->description = ps_overview_description(export->overview, text);
        if (is_leaf)
            count(database, function, FUNCTION_SELF, id);
    }
}

static bool reaches(const struct database *database, uint64_t samples, uint64_t one_in)
{
    return samples * one_in >= database->samples;
}

static void add_comment(const struct database *database, const struct counts *counts, struct ps_buffer *out)
{
    static const char *const titles[] = {"function self", "function total", "here", "in the call above"};
    const char *separator = " ";
    struct ps_buffer text = {0};
    ps_buffer_add_string(&text, "[profstream]");
    for (size_t i = 0; i < FIGURE_COUNT; i++) {
        if (counts->samples[i] == 0)
            continue;
        ps_buffer_format(&text, "%s%s %.2f%% (%" PRIu64 ")", separator, titles[i],
                         100 * ps_ratio((double)counts->samples[i], database->samples), counts->samples[i]);
        separator = ", ";
    }
    if (counts->description.bytes)
        ps_buffer_format(&text, "; %s", counts->description.bytes);
    for (size_t i = 0; i < text.length; i++)
        if (text.bytes[i] == '{' || text.bytes[i] == '}')
            text.bytes[i] = text.bytes[i] == '{' ? '(' : ')';
    ps_buffer_add_string(out, ",\"text\":");
    ps_json_add_string(out, ps_buffer_text(&text));
    ps_buffer_free(&text);
}

static void write_entries(const struct database *database, bool are_comments, struct ps_document *document)
{
    struct ps_buffer module = {0};
    uint64_t written = 0;
    for (uint32_t id = 0; id < ps_map_count(database->places); id++) {
        const struct place *place = ps_map_key_struct(database->places, id);
        const struct counts *counts = ps_map_value(database->places, id);
        const uint64_t *samples = counts->samples;
        const uint64_t own = PS_MAX(samples[FUNCTION_SELF], samples[INSTRUCTION]);
        const uint64_t below = PS_MAX(samples[FUNCTION_TOTAL], samples[CALL_ABOVE]);
        if (are_comments ? !reaches(database, PS_MAX(own, below), COMMENT_ONE_IN)
                         : !reaches(database, own, BOOKMARK_ONE_IN))
            continue;
        module.length = 0;
        ps_buffer_add_lower(
            &module,
            ps_text_of(ps_mappings_module(database->export->mappings, (uint32_t)place->module)->name));
        struct ps_buffer *text = ps_document_item(document, written++);
        ps_buffer_add_string(text, "\n{\"module\":");
        ps_json_add_string(text, ps_buffer_text(&module));
        ps_buffer_format(text, ",\"address\":\"0x%" PRIX64 "\",\"manual\":false", place->offset);
        if (are_comments)
            add_comment(database, counts, text);
        ps_buffer_add_byte(text, '}');
    }
    ps_buffer_free(&module);
}

void ps_x64dbg_write(struct ps_exporter *export, struct ps_document *document)
{
    struct database database = {export, ps_map_create(sizeof(struct counts)), 0};
    for (uint32_t id = 0; id < ps_stack_table_count(export->stacks); id++)
        count_stack(&database, id);
    ps_buffer_add_string(&document->text, "{\"comments\":[");
    write_entries(&database, true, document);
    ps_buffer_add_string(&document->text, "],\n\"bookmarks\":[");
    write_entries(&database, false, document);
    ps_buffer_add_string(&document->text, "]}\n");
    ps_map_destroy(database.places);
}
