// What must hold of any table that we write, whatever names the input had.
#include "fuzz.h"

#include "profstream/base/json.h"
#include "profstream/base/unicode.h"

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
}

void fuzz_check_table(struct ps_text output, enum ps_table_format format)
{
    for (struct ps_text rest = output; rest.length > 0;) {
        const struct ps_character next = ps_take_character(&rest);
        REQUIRE(!ps_is_control(next.code) || next.code == '\n' || next.code == '\t');
        REQUIRE(next.code != PS_REPLACEMENT_CHARACTER || ps_text_is(next.bytes, "\xef\xbf\xbd"));
    }
    if (format == PS_TABLE_JSON)
        check_json(output);
    struct ps_text header, line;
    if (format == PS_TABLE_TSV && ps_text_split(&output, '\n', &header))
        while (ps_text_split(&output, '\n', &line) && output.bytes)
            REQUIRE(tabs_in(line) == tabs_in(header));
}
