// Formatting an exact place in a function or a module.
#include "profstream/profile/stacks/site.h"

#include "profstream/base/map.h"
#include "profstream/stream/label.h"

#include <inttypes.h>

static uint64_t leaf_address(const struct ps_sample *sample)
{
    if (!(sample->flags & PS_FLAG_OUTSIDE) || sample->module.length == 0)
        return sample->ip;
    struct ps_text callers = sample->stack;
    return ps_text_is(ps_stack_pop(&callers), PS_LABEL_OUTSIDE) ? sample->ip : sample->module_offset;
}

void ps_sites_pack(const struct ps_sample *sample, struct ps_buffer *buffer)
{
    const uint64_t leaf = leaf_address(sample);
    ps_buffer_add(buffer, PS_KEY(leaf));
    ps_buffer_add(buffer, (struct ps_text){(const char *)sample->words, sample->word_count * sizeof leaf});
}

static void format_outside(const struct ps_label *parts, uint64_t address, struct ps_buffer *buffer)
{
    ps_buffer_add_printable(buffer, parts->module);
    ps_buffer_format(buffer, parts->module.length ? "+0x%" PRIx64 : "0x%08" PRIx64, address);
    if (parts->name.length == 0)
        return;
    ps_buffer_add_string(buffer, " (");
    ps_buffer_add_printable(buffer, parts->name);
    ps_buffer_add_byte(buffer, ')');
}

void ps_site_format(struct ps_text label, uint64_t address, bool is_leaf, struct ps_buffer *buffer)
{
    const struct ps_label parts = ps_label_parse(label);
    if (parts.outside && (is_leaf || parts.module.length == 0)) {
        format_outside(&parts, address, buffer);
        return;
    }
    ps_buffer_add_printable(
        buffer, parts.outside ? label : ps_text_between(label.bytes, parts.name.bytes + parts.name.length));
    // A compiler may put a cold piece of a function before its start.
    if (parts.has_start && address < parts.start)
        ps_buffer_format(buffer, "-0x%" PRIx64, parts.start - address);
    else if (parts.has_start)
        ps_buffer_format(buffer, "+0x%" PRIx64, address - parts.start);
    ps_buffer_format(buffer, " (0x%" PRIx64 ")", address);
}
