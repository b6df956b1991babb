// Reading the catalogue, and finding an exe's dump in it.
#include "profstream/image/catalogue.h"

#include "profstream/base/alloc.h"
#include "profstream/base/input.h"
#include "profstream/base/limits.h"
#include "profstream/base/map.h"
#include "profstream/base/row.h"

enum column { ID, SHA256, SIZE, LAYOUT, CODE_VERSION, RECIPE_FROM, BUILD, CODE_IMAGE, COLUMN_COUNT };

static const char *const build_columns[COLUMN_COUNT] = {[ID] = "build_id",
                                                        [SHA256] = "sha256",
                                                        [LAYOUT] = "layout",
                                                        [CODE_VERSION] = "code_version",
                                                        [RECIPE_FROM] = "recipe_from"};
static const char *const image_columns[COLUMN_COUNT] = {[ID] = "image_id",
                                                        [SHA256] = "sha256",
                                                        [SIZE] = "size",
                                                        [BUILD] = "build_id",
                                                        [CODE_IMAGE] = "code_image"};

struct entry {
    char *cells[COLUMN_COUNT]; // NULL for none
    struct ps_sha256 sha256;
    uint64_t size;
};

struct sheet {
    char *path;
    struct ps_map *entries; // by id
};

struct ps_catalogue {
    struct sheet builds, images;
};

struct reader {
    struct sheet *sheet;
    const char *const *names;
    struct ps_row row;
    size_t places[COLUMN_COUNT];
    bool has_header;
};

static bool read_header(struct reader *reader, struct ps_text line, struct ps_error *error)
{
    // Lines above the header are a title.
    reader->has_header = ps_row_split_header(&reader->row, line, reader->names[ID]);
    for (size_t i = 0; reader->has_header && i < COLUMN_COUNT; i++) {
        reader->places[i] = reader->names[i] ? ps_row_column(&reader->row, reader->names[i]) : PS_NO_COLUMN;
        if (reader->names[i] && reader->places[i] == PS_NO_COLUMN && i != CODE_VERSION && i != SIZE)
            return ps_fail(error, "the header has no column %s", reader->names[i]);
    }
    return true;
}

static struct ps_text cell_of(const struct reader *reader, enum column column)
{
    const struct ps_text cell = ps_row_cell(&reader->row, reader->places[column]);
    return ps_text_is(cell, "-") ? (struct ps_text){0} : cell;
}

static bool fill_entry(const struct reader *reader, struct entry *entry, struct ps_error *error)
{
    for (enum column column = ID; column < COLUMN_COUNT; column++)
        entry->cells[column] = cell_of(reader, column).length ? ps_text_copy(cell_of(reader, column)) : NULL;
    if (entry->cells[SHA256] && !ps_sha256_parse(entry->cells[SHA256], &entry->sha256))
        return ps_fail(error, "sha256 must be 64 hex digits, not '%.*s'", PS_QUOTE(cell_of(reader, SHA256)));
    return !entry->cells[SIZE] || ps_text_decimal(cell_of(reader, SIZE), &entry->size) ||
           ps_fail(error, "size must be a count of bytes in plain digits, not '%.*s'",
                   PS_QUOTE(cell_of(reader, SIZE)));
}

static bool read_entry(struct reader *reader, struct ps_text line, struct ps_error *error)
{
    if (!ps_row_split(&reader->row, line))
        return ps_fail(error, "a quoted cell does not end on its line");
    const struct ps_text id = cell_of(reader, ID);
    // Empty rows, remarks and a repeated header hold no entry.
    if (ps_text_starts(line, "#") || ps_text_is_nocase(id, reader->names[ID]) ||
        (cell_of(reader, SHA256).length == 0 && (id.length == 0 || reader->row.count == 1)))
        return true;
    if (id.length == 0)
        return ps_fail(error, "the row has no %s", reader->names[ID]);
    if (ps_map_count(reader->sheet->entries) == PS_MAX_CATALOGUE_ROWS)
        return ps_fail(error, "more rows than the limit of %d", PS_MAX_CATALOGUE_ROWS);
    struct entry *entry = ps_map_at(reader->sheet->entries, id);
    if (entry->cells[ID])
        return ps_fail(error, "the %s %.*s is listed twice", reader->names[ID], PS_QUOTE(id));
    return fill_entry(reader, entry, error);
}

static bool read_lines(struct reader *reader, struct ps_input *input, struct ps_error *error)
{
    for (struct ps_text line; ps_input_line(input, &line, error);) {
        if (!line.bytes)
            return reader->has_header || ps_fail_placed(error, "%s: no header row names the column %s",
                                                        input->name, reader->names[ID]);
        if (!ps_input_check_line(input, error) ||
            !(reader->has_header ? read_entry : read_header)(reader, line, error))
            return ps_input_place(input, error);
    }
    return false;
}

static bool read_sheet(struct sheet *sheet, const char *const *names, struct ps_error *error)
{
    struct reader reader = {.sheet = sheet, .names = names};
    struct ps_input input;
    const bool ok = ps_input_open(&input, sheet->path, error) && read_lines(&reader, &input, error);
    ps_input_close(&input);
    ps_row_free(&reader.row);
    return ok;
}

struct ps_catalogue *ps_catalogue_open(const char *folder, struct ps_error *error)
{
    struct ps_catalogue *catalogue = ps_alloc(1, sizeof *catalogue);
    catalogue->builds =
        (struct sheet){ps_format("%s/builds.tsv", folder), ps_map_create(sizeof(struct entry))};
    catalogue->images =
        (struct sheet){ps_format("%s/images.tsv", folder), ps_map_create(sizeof(struct entry))};
    if (read_sheet(&catalogue->builds, build_columns, error) &&
        read_sheet(&catalogue->images, image_columns, error))
        return catalogue;
    ps_catalogue_destroy(catalogue);
    return NULL;
}

static void free_sheet(struct sheet *sheet)
{
    for (uint32_t id = 0; id < ps_map_count(sheet->entries); id++) {
        struct entry *entry = ps_map_value(sheet->entries, id);
        for (size_t i = 0; i < COLUMN_COUNT; i++)
            free(entry->cells[i]);
    }
    ps_map_destroy(sheet->entries);
    free(sheet->path);
}

void ps_catalogue_destroy(struct ps_catalogue *catalogue)
{
    if (!catalogue)
        return;
    free_sheet(&catalogue->builds);
    free_sheet(&catalogue->images);
    free(catalogue);
}

static bool is_dump_of(const struct ps_catalogue *catalogue, const struct entry *image, const char *layout)
{
    if (!image->cells[BUILD] || image->cells[CODE_IMAGE])
        return false;
    const uint32_t id = ps_map_find(catalogue->builds.entries, ps_text_of(image->cells[BUILD]));
    const struct entry *build = id == PS_NO_ID ? NULL : ps_map_value(catalogue->builds.entries, id);
    return build && !build->cells[RECIPE_FROM] && ps_text_is(ps_text_of(build->cells[LAYOUT]), layout);
}

static bool find_image(const struct ps_catalogue *catalogue, struct ps_dump *dump, struct ps_error *error)
{
    const struct sheet *images = &catalogue->images;
    const struct entry *found = NULL;
    for (uint32_t id = 0; id < ps_map_count(images->entries); id++) {
        const struct entry *image = ps_map_value(images->entries, id);
        if (!is_dump_of(catalogue, image, dump->layout))
            continue;
        if (found)
            return ps_fail_placed(error, "%s: both %s and %s are dumps of layout %s, and only one may be",
                                  images->path, found->cells[ID], image->cells[ID], dump->layout);
        found = image;
    }
    if (!found || !found->cells[SHA256])
        return ps_fail_placed(error, "%s: lists no dump, with its sha256, of layout %s, which build %s has",
                              images->path, dump->layout, dump->build);
    dump->image_id = found->cells[ID];
    dump->sha256 = found->sha256;
    dump->size = found->size;
    return true;
}

bool ps_catalogue_find(const struct ps_catalogue *catalogue, const struct ps_sha256 *exe,
                       struct ps_dump *dump, struct ps_error *error)
{
    const struct sheet *builds = &catalogue->builds;
    *dump = (struct ps_dump){0};
    for (uint32_t id = 0; id < ps_map_count(builds->entries); id++) {
        const struct entry *build = ps_map_value(builds->entries, id);
        if (!ps_sha256_equal(&build->sha256, exe))
            continue;
        dump->build = build->cells[ID];
        dump->code_version = build->cells[CODE_VERSION];
        dump->layout = build->cells[LAYOUT];
        return dump->layout ? find_image(catalogue, dump, error)
                            : ps_fail_placed(error, "%s: build %s has no layout", builds->path, dump->build);
    }
    return ps_fail_placed(error, "%s: lists no build with the capture's SHA-256, %s", builds->path, exe->hex);
}
