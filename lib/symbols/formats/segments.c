// Segments and sections, as map files name them.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

enum ps_kind ps_kind_of_section(struct ps_text name)
{
    static const char *const code[] = {".text", ".plt", ".iplt", ".itext", ".gnu.linkonce.t."};
    static const char *const data[] = {".data", ".rodata", ".rdata", ".bss", ".idata", ".tdata",
                                       ".tbss", ".ctors",  ".dtors", ".got", "COMMON"};
    if (ps_text_is(name, ".init") || ps_text_is(name, ".fini"))
        return PS_KIND_CODE;
    for (size_t i = 0; i < PS_COUNT(code); i++)
        if (ps_text_starts(name, code[i]))
            return PS_KIND_CODE;
    for (size_t i = 0; i < PS_COUNT(data); i++)
        if (ps_text_starts(name, data[i]))
            return PS_KIND_DATA;
    return PS_KIND_UNKNOWN;
}

bool ps_segment_place(struct ps_text word, uint64_t *segment, uint64_t *offset)
{
    struct ps_text first;
    return ps_text_split(&word, ':', &first) && first.length == 4 && ps_text_hex(first, segment) &&
           ps_text_hex(word, offset);
}

void ps_segment_note(struct ps_reader *reader, struct ps_text line)
{
    uint64_t number = 0, start = 0, length = 0;
    const struct ps_text place = ps_text_word(&line), size = ps_text_word(&line), name = ps_text_word(&line);
    if (!ps_segment_place(place, &number, &start) || number > PS_MAX_SECTIONS || name.length == 0 ||
        ps_ascii_lower(size.bytes[size.length - 1]) != 'h' ||
        !ps_text_hex((struct ps_text){size.bytes, size.length - 1}, &length))
        return;
    struct ps_map_segment *segment = &reader->segments[number];
    if (!segment->name[0])
        memcpy(segment->name, name.bytes, PS_MIN(name.length, sizeof segment->name - 1));
    if (ps_text_is_nocase(ps_text_word(&line), "CODE")) {
        segment->code_start = segment->code_end ? PS_MIN(segment->code_start, start) : start;
        segment->code_end = PS_MAX(segment->code_end, start + length);
    }
}

struct ps_text ps_segment_heading(struct ps_text line)
{
    const bool is_heading = ps_text_is_nocase(ps_text_word(&line), "Address") &&
                            ps_text_is_nocase(ps_text_word(&line), "Publics") &&
                            ps_text_is_nocase(ps_text_word(&line), "by") && ps_text_word(&line).length > 0;
    return is_heading ? ps_text_trim(line) : (struct ps_text){0};
}
