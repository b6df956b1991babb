// The frame rules that .eh_frame gives, for call frame information in this program's own file.
#include "unit.h"

#include "profstream/image/unwind_tables.h"

#if defined __x86_64__ && defined __ELF__
// Each byte of `rows` has its own row. None of it is run.
__asm__(".pushsection .text\n"
        "rows: .cfi_startproc; nop\n"
        ".cfi_def_cfa_offset 16; .cfi_offset rbp, -16; nop\n"
        ".cfi_def_cfa_register rbp; .cfi_remember_state; nop\n"
        ".cfi_def_cfa rsp, 8; nop\n"
        ".cfi_restore_state; nop\n"
        ".cfi_def_cfa rsp, 24; .cfi_restore rbp; nop\n"
        ".cfi_register rbp, rax; nop\n"
        ".cfi_undefined rbp; nop\n"
        ".cfi_register rip, rdx; nop\n"
        ".cfi_undefined rip; nop\n"
        ".cfi_endproc\n"
        ".cfi_startproc; .cfi_signal_frame; nop; .cfi_endproc\n"
        // A register that no processor has marks a damaged record.
        ".cfi_startproc; .cfi_signal_frame; .cfi_undefined 100000; nop; .cfi_endproc\n"
        ".popsection");
extern const char rows[] __attribute__((visibility("hidden")));
extern const char first_byte[] __asm__("__executable_start");

#define HEIGHT(bytes) PS_RULE_CALLER, .has_height = true, .likely = (bytes)

static const struct ps_frame_rule wanted[] = {
    {HEIGHT(0), .callers_fp = PS_FP_IN_REGISTER},
    {HEIGHT(8), .callers_fp = PS_FP_ON_STACK, .callers_fp_at = -8},
    {PS_RULE_CALLER, .has_fp = true, .above_fp = 8, .callers_fp = PS_FP_ON_STACK, .callers_fp_at = -8},
    {HEIGHT(0), .callers_fp = PS_FP_IN_REGISTER},
    {PS_RULE_CALLER, .has_fp = true, .above_fp = 8, .callers_fp = PS_FP_ON_STACK, .callers_fp_at = -8},
    {HEIGHT(16), .callers_fp = PS_FP_IN_REGISTER},
    {HEIGHT(16), .callers_fp = PS_FP_LOST},
    {HEIGHT(16), .callers_fp = PS_FP_LOST},
    {.kind = PS_RULE_NONE},
    {.kind = PS_RULE_OUTERMOST},
    {.kind = PS_RULE_DISPATCHER},
    {.kind = PS_RULE_NONE},
};

TEST(each_row_gives_its_rule)
{
    struct ps_image *image = ps_image_open("/proc/self/exe", &(struct ps_error){0});
    assert_non_null(image);
    ps_image_read_tables(image);
    struct ps_unwind_tables *tables = ps_unwind_tables_open(image);
    const uint64_t va = image->base + ((uintptr_t)rows - (uintptr_t)first_byte);
    for (size_t i = 0; i < PS_COUNT(wanted); i++) {
        const struct ps_frame_rule got = ps_unwind_tables_rule(tables, va + i), *rule = &wanted[i];
        if (got.kind != rule->kind || got.has_height != rule->has_height || got.likely != rule->likely ||
            got.has_fp != rule->has_fp || (got.has_fp && got.above_fp != rule->above_fp) ||
            got.callers_fp != rule->callers_fp ||
            (got.callers_fp == PS_FP_ON_STACK && got.callers_fp_at != rule->callers_fp_at))
            fail_msg("row %zu gives another rule", i);
    }
    ps_unwind_tables_close(tables);
    ps_image_destroy(image);
}
#else
TEST(each_row_gives_its_rule)
{
    print_message("the rows are written for x86-64 ELF\n");
    skip();
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_row_gives_its_rule)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
