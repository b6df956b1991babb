// Reading Ghidra's exports, one JSON record a line.
#include "profstream/symbols/ghidra_exports.h"

#include "profstream/base/alloc.h"
#include "profstream/base/folder.h"
#include "profstream/base/json.h"
#include "profstream/base/map.h"

#include <inttypes.h>
#include <unistd.h>

#define FUNCTIONS_ENDING ".functions.jsonl"

// Sets `*record` to the next one, for the caller to destroy, or to NULL at the end.
static bool next_record(struct ps_input *input, struct ps_json **record, struct ps_error *error)
{
    *record = NULL;
    struct ps_text line;
    do {
        if (!ps_input_line(input, &line, error))
            return false;
    } while (line.bytes && ps_text_trim(line).length == 0);
    if (!line.bytes || (ps_input_check_line(input, error) && (*record = ps_json_parse(line, error))))
        return true;
    if (input->line_is_open)
        ps_fail(error, "the file ends inside this record: the export is truncated; export it again");
    return ps_input_place(input, error);
}

static bool is_kind(const struct ps_json *record, const char *kind)
{
    return ps_text_is(ps_text_of(ps_json_string(record, "kind")), kind);
}

static bool read_va(const struct ps_json *record, uint64_t *va, struct ps_error *error)
{
    if (ps_text_hex(ps_text_of(ps_json_string(record, "va")), va))
        return true;
    return ps_fail(error, "va must be a hex address in a string, such as \"0x00401000\"");
}

static bool read_image_record(struct ps_input *input, struct ps_sha256 *sha256, uint64_t *count,
                              struct ps_error *error)
{
    struct ps_json *record = NULL;
    if (!next_record(input, &record, error))
        return false;
    if (!record)
        return ps_fail_placed(error, "%s: the export is empty; export it again", input->name);
    bool ok = is_kind(record, "image") || ps_fail(error, "an export must start with its image record");
    ok = ok && (ps_sha256_parse(ps_json_string(record, "program_sha256"), sha256) ||
                ps_fail(error, "the image record needs a program_sha256 of 64 hex digits"));
    ok = ok && (ps_json_count(record, "functions", count) ||
                ps_fail(error, "the image record needs its count of functions"));
    ps_json_destroy(record);
    return ok || ps_input_place(input, error);
}

struct functions_reader {
    struct ps_functions *table;
    struct ps_map *starts;
    uint64_t promised;
    bool ended;
};

static bool read_function(struct functions_reader *reader, const struct ps_json *record,
                          struct ps_error *error)
{
    uint64_t va = 0, size = 0;
    bool is_new = false;
    if (!read_va(record, &va, error))
        return false;
    if (!ps_json_count(record, "size", &size) && ps_json_has(record, "size"))
        return ps_fail(error, "size must be a whole number of bytes");
    ps_map_add(reader->starts, PS_KEY(va), &is_new);
    if (!is_new)
        return ps_fail(error, "the va 0x%08" PRIx64 " is repeated: the export is damaged", va);
    struct ps_function *function =
        ps_functions_add(reader->table, va, size, ps_text_of(ps_json_string(record, "name")), error);
    if (function)
        function->is_thunk = ps_json_is_true(record, "thunk");
    return function != NULL;
}

static bool read_end(struct functions_reader *reader, const struct ps_json *record, struct ps_error *error)
{
    uint64_t count = 0;
    reader->ended = true;
    if (!ps_json_count(record, "functions", &count))
        return ps_fail(error, "the end record needs its count of functions");
    if (count == reader->table->count && reader->promised == count)
        return true;
    return ps_fail(error,
                   "the export has %zu functions, but its image record counts %" PRIu64
                   " and its end record %" PRIu64 ": it is truncated or damaged",
                   reader->table->count, reader->promised, count);
}

static bool read_body_record(void *context, const struct ps_json *record, struct ps_error *error)
{
    struct functions_reader *reader = context;
    if (reader->ended)
        return ps_fail(error, "a record follows the end record: the export is damaged");
    if (is_kind(record, "image"))
        return ps_fail(error, "a second image record: the export is damaged");
    if (is_kind(record, "function"))
        return read_function(reader, record, error);
    return !is_kind(record, "end") || read_end(reader, record, error);
}

static bool read_records(struct ps_input *input,
                         bool (*take)(void *, const struct ps_json *, struct ps_error *), void *context,
                         struct ps_error *error)
{
    for (struct ps_json *record; next_record(input, &record, error);) {
        if (!record)
            return true;
        const bool ok = take(context, record, error);
        ps_json_destroy(record);
        if (!ok)
            return ps_input_place(input, error);
    }
    return false;
}

bool ps_exports_read_functions(struct ps_input *input, struct ps_functions *table, struct ps_sha256 *sha256,
                               struct ps_error *error)
{
    struct functions_reader reader = {.table = table, .starts = ps_map_create(0)};
    const bool ok = read_image_record(input, sha256, &reader.promised, error) &&
                    read_records(input, read_body_record, &reader, error);
    ps_map_destroy(reader.starts);
    ps_functions_sort(table);
    if (!ok || reader.ended)
        return ok;
    ps_fail(error,
            "no end record after %zu of %" PRIu64 " functions: the export is truncated; export it again",
            table->count, reader.promised);
    return ps_input_place(input, error);
}

struct annotator {
    struct ps_functions *table;
    const char *also_id;
    size_t translated;
};

static const char *best_name(const struct ps_json *record)
{
    const char *first = NULL;
    for (const struct ps_json *entry = ps_json_first(record, "names"); entry; entry = ps_json_next(entry)) {
        const char *name = ps_json_string(entry, "name");
        if (name && !ps_text_is(ps_text_of(ps_json_string(entry, "source")), "ghidra:DEFAULT"))
            return name;
        first = first ? first : name;
    }
    return first;
}

static bool translate(struct annotator *annotator, const struct ps_json *record, struct ps_function *function,
                      struct ps_error *error)
{
    for (const struct ps_json *entry = ps_json_first(record, "translations"); entry;
         entry = ps_json_next(entry)) {
        if (ps_text_is(ps_text_of(ps_json_string(entry, "image")), annotator->also_id) &&
            ps_json_has(entry, "va")) {
            annotator->translated++;
            function->has_translation = true;
            return read_va(entry, &function->translation, error);
        }
    }
    return true;
}

static bool annotate(void *context, const struct ps_json *record, struct ps_error *error)
{
    struct annotator *annotator = context;
    uint64_t va = 0;
    if (!ps_json_has(record, "va") || !ps_json_has(record, "names"))
        return true;
    if (!read_va(record, &va, error))
        return false;
    struct ps_function *function = ps_functions_starting(annotator->table, va);
    const char *name = best_name(record);
    return !function || ((!name || ps_function_rename(function, ps_text_of(name), error)) &&
                         (!annotator->also_id || translate(annotator, record, function, error)));
}

// Returns `path` without the ending of a functions file, in any case, or a zeroed text if it has another.
static struct ps_text stem_of(const char *path)
{
    const struct ps_text whole = ps_text_of(path);
    return ps_text_ends_nocase(whole, FUNCTIONS_ENDING)
               ? (struct ps_text){path, whole.length - strlen(FUNCTIONS_ENDING)}
               : (struct ps_text){0};
}

bool ps_exports_annotate(const char *path, const char *also_id, struct ps_functions *table,
                         struct ps_error *error)
{
    const struct ps_text stem = stem_of(path);
    char *annotate_path = stem.bytes ? ps_format("%.*s.annotate.jsonl", (int)stem.length, path) : NULL;
    struct annotator annotator = {.table = table, .also_id = also_id};
    bool ok = true;
    if (annotate_path && access(annotate_path, F_OK) == 0) {
        struct ps_input input;
        ok = ps_input_open(&input, annotate_path, error) && read_records(&input, annotate, &annotator, error);
        ps_input_close(&input);
    }
    if (ok && also_id && annotator.translated == 0)
        ps_warn(error, "%s: no function has a translation to %s; check the id given to --also",
                annotate_path ? annotate_path : path, also_id);
    free(annotate_path);
    return ok;
}

static void list_export(struct ps_exports *exports, const char *path)
{
    struct ps_export *export = &exports->items[exports->count];
    struct ps_input input;
    struct ps_error error = {0};
    uint64_t count = 0;
    if (ps_input_open(&input, path, &error) && read_image_record(&input, &export->sha256, &count, &error)) {
        export->id = ps_text_copy(ps_text_basename(stem_of(path)));
        export->path = ps_text_copy(ps_text_of(path));
        exports->count++;
    } else if (!exports->damage.message[0]) {
        exports->damage = error;
    }
    ps_input_close(&input);
}

bool ps_exports_list(struct ps_exports *exports, const char *folder, struct ps_error *error)
{
    struct ps_folder files;
    const bool listed = ps_folder_list(&files, folder, false, error);
    *exports = (struct ps_exports){.items = ps_alloc(files.count, sizeof *exports->items)};
    for (size_t i = 0; listed && i < files.count; i++)
        if (stem_of(files.files[i].path).bytes)
            list_export(exports, files.files[i].path);
    ps_folder_free(&files);
    if (!listed || exports->count > 0)
        return listed;
    return exports->damage.message[0]
               ? ps_fail_placed(error, "%s", exports->damage.message)
               : ps_fail_placed(error, "%s: holds no export: no file is named ID" FUNCTIONS_ENDING, folder);
}

void ps_exports_free(struct ps_exports *exports)
{
    for (size_t i = 0; i < exports->count; i++) {
        free(exports->items[i].id);
        free(exports->items[i].path);
    }
    free(exports->items);
}
