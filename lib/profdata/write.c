// Printing a profile's records.
#include "kind.h"

#include "profstream/base/alloc.h"
#include "profstream/base/map.h"
#include "profstream/table/ranking.h"

#include <inttypes.h>
#include <stdio.h>

enum { HASH_COLUMN = 3 };

static const struct ps_column all_columns[] = {
    {"entry_count", "entries"},
    {"max_count", "max count"},
    {"counters", "counters"},
    {"hash", "hash"},
    {"name", ""},
};

static const char *const value_kinds[PS_VALUE_KIND_COUNT] = {"indirect-call", "memop-size", "vtable"};

struct writer {
    const struct ps_profdata *profile;
    struct ps_table *table;
    struct ps_map *names; // by their hash, which is how a call site gives its targets
    char hash[sizeof "0x0123456789abcdef"];
};

// Valid until the next call.
static struct ps_cell hash_cell(struct writer *writer, uint64_t hash)
{
    snprintf(writer->hash, sizeof writer->hash, "0x%016" PRIx64, hash);
    return ps_cell_text(ps_text_of(writer->hash));
}

static uint64_t max_count_of(const struct ps_profdata_record *record)
{
    uint64_t max_count = 0;
    for (struct ps_cursor counters = record->counters; ps_cursor_left(&counters) > 0;) {
        const uint64_t count = ps_cursor_u64(&counters);
        max_count = PS_MAX(max_count, count);
    }
    return max_count;
}

static void show_record(struct writer *writer, const struct ps_profdata_record *record,
                        void (*show)(struct ps_table *, const struct ps_cell *))
{
    uint64_t entry_count;
    const bool has_entry_count = ps_profdata_entry_count(writer->profile, record, &entry_count);
    const struct ps_cell cells[] = {
        ps_cell_if(has_entry_count, ps_cell_wide(entry_count)),
        ps_cell_if(!ps_profdata_mark(record), ps_cell_wide(max_count_of(record))),
        ps_cell_count(record->counters.size / sizeof(uint64_t)),
        hash_cell(writer, record->hash),
        ps_cell_text(record->name),
    };
    show(writer->table, cells);
}

static void write_value(struct writer *writer, enum ps_profdata_value_kind kind, uint64_t value,
                        uint64_t count)
{
    struct ps_table *table = writer->table;
    ps_table_open_object(table, NULL);
    ps_table_member(table, "value", kind == PS_VALUE_SIZE ? ps_cell_wide(value) : hash_cell(writer, value));
    ps_table_member(table, "count", ps_cell_wide(count));
    if (kind == PS_VALUE_CALL) {
        const struct ps_text *name = ps_map_get(writer->names, PS_KEY(value));
        ps_table_member(table, "name", name ? ps_cell_text(*name) : (struct ps_cell){0});
    }
    ps_table_close_object(table);
}

static void write_site(void *context, struct ps_profdata_site site)
{
    struct writer *writer = context;
    ps_table_open_object(writer->table, NULL);
    ps_table_member(writer->table, "kind", ps_cell_text(ps_text_of(value_kinds[site.kind])));
    ps_table_member(writer->table, "index", ps_cell_count(site.index));
    ps_table_open_list(writer->table, "values");
    while (ps_cursor_left(&site.pairs) > 0) {
        const uint64_t value = ps_cursor_u64(&site.pairs);
        write_value(writer, site.kind, value, ps_cursor_u64(&site.pairs));
    }
    ps_table_close_list(writer->table);
    ps_table_close_object(writer->table);
}

static void write_details(struct writer *writer, const struct ps_profdata_record *record)
{
    struct ps_table *table = writer->table;
    ps_table_member(table, "context_sensitive",
                    ps_cell_truth(ps_profdata_in_context(writer->profile, record)));
    ps_table_member(table, "mark", ps_cell_text(ps_text_of(ps_profdata_mark(record))));
    ps_table_open_list(table, "counts");
    for (struct ps_cursor counters = record->counters; ps_cursor_left(&counters) > 0;)
        ps_table_member(table, NULL, ps_cell_wide(ps_cursor_u64(&counters)));
    ps_table_close_list(table);
    ps_table_open_list(table, "bitmap");
    for (struct ps_cursor bitmap = record->bitmap; ps_cursor_left(&bitmap) > 0;)
        ps_table_member(table, NULL, ps_cell_count((uint8_t)ps_cursor_u64(&bitmap)));
    ps_table_close_list(table);
    ps_table_open_list(table, "value_sites");
    ps_profdata_each_site(record, write_site, writer);
    ps_table_close_list(table);
}

static void write_hottest_first(struct writer *writer)
{
    const struct ps_profdata *profile = writer->profile;
    struct ps_ranking ranking = {0};
    for (uint32_t i = 0; i < profile->record_count; i++) {
        const struct ps_profdata_record *record = &profile->records[i];
        show_record(writer, record, ps_table_fit);
        ps_ranking_add(&ranking, (struct ps_ranked){0, ps_profdata_mark(record) ? 0 : max_count_of(record),
                                                    record->name, i});
    }
    ps_ranking_sort(&ranking);
    ps_table_headings(writer->table, "function");
    for (size_t i = 0; i < ranking.count; i++)
        show_record(writer, &profile->records[ranking.rows[i].id], ps_table_row);
    free(ranking.rows);
}

static void write_in_order(struct writer *writer)
{
    const struct ps_profdata *profile = writer->profile;
    const bool is_json = ps_table_format_of(writer->table) == PS_TABLE_JSON;
    for (size_t i = 0; is_json && i < profile->record_count; i++)
        *(struct ps_text *)ps_map_at(writer->names, PS_KEY(profile->records[i].name_hash)) =
            profile->records[i].name;
    for (size_t i = 0; i < profile->record_count; i++) {
        show_record(writer, &profile->records[i], ps_table_open_row);
        if (is_json)
            write_details(writer, &profile->records[i]);
        ps_table_close_object(writer->table);
    }
}

bool ps_profdata_write(const struct ps_profdata *profile, const struct ps_table_style *style,
                       struct ps_output *output, struct ps_error *error)
{
    struct ps_column columns[PS_COUNT(all_columns)];
    memcpy(columns, all_columns, sizeof columns);
    if (ps_table_is_brief(style))
        columns[HASH_COLUMN].heading = NULL;
    struct writer writer = {
        .profile = profile,
        .table = ps_profdata_start_table(profile, style, output, columns, PS_COUNT(columns)),
        .names = ps_map_create(sizeof(struct ps_text)),
    };
    if (style->format == PS_TABLE_TEXT)
        write_hottest_first(&writer);
    else
        write_in_order(&writer);
    ps_map_destroy(writer.names);
    return ps_table_finish(writer.table, error);
}
