// Choosing among an image's unwind tables.
#include "profstream/image/unwind_tables.h"

#include "cfi.h"
#include "pdata.h"
#include "profstream/base/alloc.h"

struct ps_unwind_tables {
    struct ps_pdata pdata;
    struct ps_cfi *cfi; // or NULL
};

struct ps_unwind_tables *ps_unwind_tables_open(const struct ps_image *image)
{
    struct ps_unwind_tables *tables = ps_alloc(1, sizeof *tables);
    tables->pdata = ps_pdata_open(image);
    tables->cfi = ps_cfi_open(image);
    return tables;
}

void ps_unwind_tables_close(struct ps_unwind_tables *tables)
{
    if (!tables)
        return;
    ps_pdata_close(&tables->pdata);
    ps_cfi_close(tables->cfi);
    free(tables);
}

struct ps_frame_rule ps_unwind_tables_rule(struct ps_unwind_tables *tables, uint64_t va)
{
    struct ps_frame_rule rule = ps_pdata_rule(&tables->pdata, va);
    if (rule.kind == PS_RULE_NONE && tables->cfi)
        rule = ps_cfi_rule(tables->cfi, va);
    rule.is_from_table = rule.kind != PS_RULE_NONE;
    return rule;
}
