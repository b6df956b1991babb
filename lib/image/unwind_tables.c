// Finding an address's record in an image's unwind tables, whichever kind they are.
#include "profstream/image/unwind_tables.h"

#include "cfi.h"
#include "format.h"
#include "pdata.h"
#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"

struct ps_unwind_tables {
    const struct ps_image *image;
    struct ps_pdata pdata;
    struct ps_eh_frame frames;
    struct ps_cfi *cfi; // of the last record that was asked about, or NULL
    size_t cfi_record;
    uint64_t last_va; // the unwinder asks about an address several times in a row
    struct ps_frame_rule last_rule;
};

struct ps_unwind_tables *ps_unwind_tables_open(const struct ps_image *image)
{
    struct ps_unwind_tables *tables = ps_alloc(1, sizeof *tables);
    tables->image = tables->pdata.image = tables->frames.image = image;
    return tables;
}

void ps_unwind_tables_close(struct ps_unwind_tables *tables)
{
    if (!tables)
        return;
    ps_buffer_free(&tables->pdata.entries.bytes);
    ps_buffer_free(&tables->pdata.codes.bytes);
    ps_buffer_free(&tables->frames.fdes.bytes);
    ps_buffer_free(&tables->frames.cies.bytes);
    ps_cfi_close(tables->cfi);
    free(tables);
}

size_t ps_unwind_records_up_to(const struct ps_image *image, uint64_t va)
{
    return va < image->base ? 0 : PS_RANK(image->records, image->record_count, rva, va - image->base);
}

uint32_t ps_unwind_tables_function_size(struct ps_unwind_tables *tables, size_t record)
{
    return tables->image->file->has_pdata ? ps_pdata_function_size(&tables->pdata, record)
                                          : ps_eh_frame_function_size(&tables->frames, record);
}

static struct ps_frame_rule rule_in(struct ps_unwind_tables *tables, size_t record, uint64_t va)
{
    if (tables->image->file->has_pdata)
        return ps_pdata_rule(&tables->pdata, record, va);
    if (!tables->cfi || tables->cfi_record != record) {
        ps_cfi_close(tables->cfi);
        tables->cfi = ps_cfi_open(&tables->frames, record);
        tables->cfi_record = record;
    }
    return tables->cfi ? ps_cfi_rule(tables->cfi, va) : (struct ps_frame_rule){0};
}

struct ps_frame_rule ps_unwind_tables_rule(struct ps_unwind_tables *tables, uint64_t va)
{
    if (va == tables->last_va)
        return tables->last_rule;
    const size_t count = ps_unwind_records_up_to(tables->image, va);
    struct ps_frame_rule rule = count ? rule_in(tables, count - 1, va) : (struct ps_frame_rule){0};
    rule.is_from_table = rule.kind != PS_RULE_NONE;
    tables->last_va = va;
    return tables->last_rule = rule;
}
