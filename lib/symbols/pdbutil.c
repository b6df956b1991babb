// The text that llvm-pdbutil prints.
#include "pdbutil.h"

#include "profstream/base/alloc.h"
#include "profstream/base/process.h"

#include <stdio.h>

bool ps_pdbutil_run(const char *path, const char *subcommand, struct ps_text options,
                    struct ps_buffer *output, struct ps_error *error)
{
    char *tool = ps_process_find("llvm-pdbutil");
    if (!tool)
        return ps_fail(error, "reading it needs llvm-pdbutil on PATH, which Debian has in the package llvm");
    // A name that starts with - or @ would be taken for an option. The options may be too long for a command
    // line, so they go in a file.
    char *operand = ps_format("%s%s", path[0] == '/' ? "" : "./", path);
    FILE *file = tmpfile();
    bool ok = file && fwrite(options.bytes, 1, options.length, file) == options.length && fflush(file) == 0 &&
              fseek(file, 0, SEEK_SET) == 0;
    if (ok) {
        char *from_file = ps_format("@/dev/fd/%d", fileno(file));
        const char *const arguments[] = {tool, subcommand, from_file, operand, NULL};
        output->length = 0;
        ok = ps_process_run(arguments, (struct ps_text){0}, output, error);
        free(from_file);
    } else {
        ps_fail_errno(error, "a temporary file");
    }
    if (file)
        fclose(file);
    free(operand);
    free(tool);
    if (ok)
        return true;
    const struct ps_error cause = *error;
    return ps_fail(error, "%s", cause.message);
}

// Reads a line such as `8004: 5E000111 643A5C62    |^...d:\b|`.
static void add_bytes(struct ps_buffer *bytes, struct ps_text line)
{
    uint64_t value = 0;
    struct ps_text word = ps_text_word(&line);
    if (!ps_text_ends(word, ":") || !ps_text_hex((struct ps_text){word.bytes, word.length - 1}, &value))
        return;
    while ((word = ps_text_word(&line)).length > 0 && word.bytes[0] != '|')
        for (size_t i = 0; i + 1 < word.length; i += 2)
            if (ps_text_hex((struct ps_text){word.bytes + i, 2}, &value))
                ps_buffer_add_byte(bytes, (char)value);
}

bool ps_pdbutil_next_range(struct ps_text *output, struct ps_buffer *bytes)
{
    bytes->length = 0;
    for (struct ps_text line; ps_text_split(output, '\n', &line);) {
        line = ps_text_trim(line);
        const bool is_missing = ps_text_starts(line, "Stream ") && !ps_text_ends(line, "bytes)") &&
                                !ps_text_is(line, "Stream Data");
        if (is_missing || ps_text_is(line, ")"))
            return true;
        add_bytes(bytes, line);
    }
    return false;
}

bool ps_pdbutil_next_record(struct ps_text *output, struct ps_pdbutil_record *record)
{
    for (struct ps_text line; ps_text_split(output, '\n', &line);) {
        ps_text_word(&line);
        if (!ps_text_is(ps_text_word(&line), "|"))
            continue;
        record->kind = ps_text_word(&line);
        const char *open = ps_text_find(line, "`"), *close = ps_text_find_last(line, "`");
        if (open == close)
            continue;
        record->name = ps_text_between(open + 1, close);
        struct ps_text rest = *output;
        return ps_text_split(&rest, '\n', &record->fields);
    }
    return false;
}

struct ps_text ps_pdbutil_field(const struct ps_pdbutil_record *record, const char *key)
{
    struct ps_text rest = record->fields;
    for (struct ps_text field; ps_text_split(&rest, ',', &field);) {
        field = ps_text_trim(field);
        if (ps_text_skip(&field, key) && ps_text_skip(&field, " = "))
            return field;
    }
    return (struct ps_text){0};
}
