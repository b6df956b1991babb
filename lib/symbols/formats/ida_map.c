// IDA's map file, and Delphi's: names at offsets in segments, with no sizes and no mark on functions.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

// Until the whole map is read, a label's start holds its segment above its offset.
enum { OFFSET_BITS = 32 };

static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    (void)row;
    const struct ps_text rest = ps_segment_heading(line);
    return rest.bytes && rest.length == 0 ? PS_VOTE_HEADER : PS_VOTE_NONE;
}

// Says whether `name` is `prefix`, `_` and an address, which may have more after another `_`.
static bool holds_address(struct ps_text name, const char *prefix, uint64_t *va)
{
    struct ps_text digits;
    return ps_text_skip(&name, prefix) && ps_text_skip(&name, "_") && ps_text_split(&name, '_', &digits) &&
           digits.length >= 4 && ps_text_hex(digits, va);
}

static bool is_made_up_label(struct ps_text name)
{
    static const char *const prefixes[] = {"loc",  "locret", "def",   "jpt",   "off",     "unk",
                                           "byte", "word",   "dword", "qword", "xmmword", "flt",
                                           "dbl",  "asc",    "stru",  "tbyte", "algn",    "funcs"};
    uint64_t va = 0;
    for (size_t i = 0; i < PS_COUNT(prefixes); i++)
        if (holds_address(name, prefixes[i], &va))
            return true;
    return ps_text_starts(name, "jmp_"); // as people name the targets of jumps
}

static bool read_symbol(struct ps_reader *reader, struct ps_text place, struct ps_text name)
{
    uint64_t segment = 0, offset = 0, va = 0;
    if (!ps_segment_place(place, &segment, &offset) || offset > UINT32_MAX || name.length == 0)
        return ps_fail(reader->error, "expected `SEGMENT:OFFSET name`; is the row cut short?");
    if (segment == 0 || segment > PS_MAX_SECTIONS)
        return true;
    if ((holds_address(name, "sub", &va) || holds_address(name, "loc", &va)) && va >= offset)
        reader->segments[segment].hinted_va = va - offset;
    return is_made_up_label(name) || ps_reader_add(reader, true, segment << OFFSET_BITS | offset, 0, name);
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    struct ps_text rest = line;
    const struct ps_text first = ps_text_word(&rest);
    // IDA writes neither of these headings.
    if (ps_text_starts(line, "Detailed map of segments") ||
        (ps_segment_heading(line).bytes && ps_text_ends(line, "Name")))
        reader->list->has_only_routines = true;
    if (ps_segment_heading(line).bytes)
        reader->is_in_symbols = true;
    else if (ps_text_is(first, "Line")) // Delphi's line numbers follow
        reader->is_in_symbols = false;
    else if (!reader->is_in_symbols)
        ps_segment_note(reader, line);
    else if (first.bytes[0] == '0' || ps_text_find(first, ":"))
        return read_symbol(reader, first, ps_text_trim(rest));
    return true;
}

// The table's numbers can disagree with the symbols', which then follow the order of the image's sections.
static const struct ps_section *section_of(const struct ps_reader *reader, size_t number, bool trusts_table)
{
    const struct ps_image *image = reader->origin->image;
    const struct ps_map_segment *segment = &reader->segments[number];
    const struct ps_section *named = NULL;
    for (size_t i = image->section_count; i-- > 0;) {
        if (segment->hinted_va && image->sections[i].va == segment->hinted_va)
            return &image->sections[i];
        if (trusts_table && segment->name[0] && strcmp(image->sections[i].name, segment->name) == 0)
            named = &image->sections[i];
    }
    if (named || (trusts_table && segment->name[0] && !segment->code_end))
        return named;
    return number <= image->section_count ? &image->sections[number - 1] : NULL;
}

// Returns the segment that --base is the start of: the code segment with the most bytes, else the first.
static size_t main_segment(const struct ps_reader *reader, size_t first, bool trusts_table)
{
    size_t best = first;
    for (size_t i = first; trusts_table && i <= PS_MAX_SECTIONS; i++)
        if (reader->segments[i].code_end - reader->segments[i].code_start >
            reader->segments[best].code_end - reader->segments[best].code_start)
            best = i;
    return best;
}

// Sets where a segment starts, or returns false if it holds no code.
static bool locate(const struct ps_reader *reader, size_t number, size_t first, uint64_t *va)
{
    const bool trusts_table = reader->segments[first].name[0];
    const struct ps_section *section =
        reader->origin->image ? section_of(reader, number, trusts_table) : NULL;
    *va = section ? section->va : reader->origin->base;
    return reader->origin->image ? section && section->is_executable
                                 : number == main_segment(reader, first, trusts_table);
}

static bool finish(struct ps_reader *reader)
{
    struct ps_functions raw = reader->list->labels;
    reader->list->labels = (struct ps_functions){0};
    ps_functions_sort(&raw);
    bool ok = ps_reader_need_origin(reader, "offsets in segments",
                                    "the address of its code segment, such as 0x401000,");
    bool is_code = false;
    uint64_t va = 0;
    for (size_t i = 0, current = 0; ok && i < raw.count; i++) {
        const size_t number = (size_t)(raw.items[i].start >> OFFSET_BITS);
        if (number != current)
            is_code = locate(reader, current = number, (size_t)(raw.items[0].start >> OFFSET_BITS), &va);
        ok = !is_code ||
             ps_reader_add(reader, true, va + (uint32_t)raw.items[i].start, 0, ps_text_of(raw.items[i].name));
    }
    ps_functions_free(&raw);
    return ok;
}

const struct ps_list_format ps_ida_map = {.name = "IDA or Delphi map",
                                          .id = "ida-map",
                                          .vote = vote,
                                          .read = read_line,
                                          .finish = finish,
                                          .has_prologue = true};
