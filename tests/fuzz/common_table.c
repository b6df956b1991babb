// What must hold of any table that we write, whatever names the input had.
#include "fuzz.h"

#include "profstream/base/json.h"

static size_t tabs_in(struct ps_text line)
{
    size_t count = 0;
    for (size_t i = 0; i < line.length; i++)
        count += line.bytes[i] == '\t';
    return count;
}

static void check_json(struct ps_text output)
{
    output.length -= ps_text_ends(output, "\n");
    struct ps_json *document = ps_json_parse(output, &(struct ps_error){0});
    REQUIRE(document);
    ps_json_destroy(document);
    for (size_t i = 0, length; i < output.length; i += length)
        REQUIRE(length = ps_text_utf8_length((struct ps_text){output.bytes + i, output.length - i}));
}

void fuzz_check_table(struct ps_text output, enum ps_table_format format)
{
    for (size_t i = 0; i < output.length; i++)
        REQUIRE((uint8_t)output.bytes[i] >= ' ' || output.bytes[i] == '\n' || output.bytes[i] == '\t');
    if (format == PS_TABLE_JSON)
        check_json(output);
    struct ps_text header, line;
    if (format == PS_TABLE_TSV && ps_text_split(&output, '\n', &header))
        while (ps_text_split(&output, '\n', &line) && output.bytes)
            REQUIRE(tabs_in(line) == tabs_in(header));
}
