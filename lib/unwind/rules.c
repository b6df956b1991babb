// The sources of unwinding rules. To add one, write a function like those here
// and give it a row in `sources`.
//
// Set `is_from_table` only in a rule that can be believed even where the call that it leads to cannot have
// made the frame. A new member of struct ps_frame_rule must go into ps_candidate_hash too.
#include "rules.h"

#include "profstream/base/alloc.h"

static bool is_named(const struct ps_function_node *node, const char *name)
{
    return node && node->whole->function->name && strcmp(node->whole->function->name, name) == 0;
}

bool ps_starts_threads(const struct ps_function_node *function)
{
    return is_named(function, "BaseThreadInitThunk");
}

// The unused parts of a CONTEXT may hold the remains of an older one. The live one lies wholly above the
// dispatcher's own frame, which in 64-bit code may be declared to include it.
static uint32_t least_to_saved_ip(const struct ps_rule_query *query)
{
    enum { CONTEXT_EIP = 0xb8, CONTEXT_RIP = 0xf8 };
    return query->module->analysis->image->bits == 32 ? query->from_code.least + CONTEXT_EIP : CONTEXT_RIP;
}

// The kernel enters these functions of ntdll.dll without a call.
static bool from_system_entry(const struct ps_rule_query *query, struct ps_frame_rule *rule)
{
    static const struct {
        const char *name;
        enum ps_rule_kind kind;
    } entries[] = {
        {"KiUserExceptionDispatcher", PS_RULE_DISPATCHER}, {"KiUserApcDispatcher", PS_RULE_DISPATCHER},
        {"KiUserCallbackDispatcher", PS_RULE_NONE}, // the context that it returns to is kept by the kernel
        {"LdrInitializeThunk", PS_RULE_OUTERMOST},         {"RtlUserThreadStart", PS_RULE_OUTERMOST},
    };
    for (size_t i = 0; i < PS_COUNT(entries); i++) {
        if (is_named(query->function, entries[i].name)) {
            *rule = (struct ps_frame_rule){
                .kind = entries[i].kind, .is_from_table = true, .least = least_to_saved_ip(query)};
            return true;
        }
    }
    return false;
}

static bool is_64_bit_windows(const struct ps_image *image)
{
    return image->format == PS_IMAGE_PE && image->bits == 64;
}

// Says whether the instruction leaves a function whose frame is already gone. Microsoft's convention marks an
// indirect jump that does so with a REX.W prefix, unless it goes through an import's slot.
static bool ends_epilogue(const struct ps_rule_query *query, const struct ps_instruction *instruction,
                          uint8_t first_byte)
{
    enum { REX_W = 0x48, REX_W_MASK = 0xf8 };
    const struct ps_operand *target = &instruction->source;
    if (instruction->operation != PS_OP_JUMP)
        return instruction->operation == PS_OP_RETURN;
    if (target->kind == PS_OPERAND_IMMEDIATE) {
        const struct ps_frame_rule there = ps_unwind_tables_rule(query->module->tables, target->value);
        // With no table at either end, nothing says that the jump leaves the function.
        if (there.kind == PS_RULE_NONE)
            return ps_unwind_tables_rule(query->module->tables, query->va).kind != PS_RULE_NONE;
        return there.has_height && there.likely == 0;
    }
    const bool is_slot = target->kind == PS_OPERAND_MEMORY && target->base == PS_X86_NO_REGISTER &&
                         target->index == PS_X86_NO_REGISTER;
    return is_slot || (first_byte & REX_W_MASK) == REX_W;
}

// .xdata does not describe epilogues. One is recognised by its code: pops, and then a return or a tail call.
static bool from_epilogue(const struct ps_rule_query *query, struct ps_frame_rule *rule)
{
    enum { LONGEST_EPILOGUE = 2 * PS_X86_REGISTERS + PS_X86_LONGEST };
    const struct ps_image *image = query->module->analysis->image;
    if (!query->is_ip || !is_64_bit_windows(image))
        return false;
    struct ps_buffer scratch = {0};
    const struct ps_cursor code = ps_image_read(image, query->va, LONGEST_EPILOGUE, &scratch);
    *rule = (struct ps_frame_rule){PS_RULE_CALLER, .is_from_table = true, .callers_fp = PS_FP_IN_REGISTER};
    uint32_t height = 0;
    bool is_epilogue = false;
    struct ps_instruction instruction;
    for (size_t at = 0; at < code.size && ps_decode(query->module->decoder, code.bytes + at, code.size - at,
                                                    query->va + at, &instruction);
         at += instruction.length) {
        if (instruction.operation != PS_OP_POP) {
            is_epilogue = ends_epilogue(query, &instruction, code.bytes[at]);
            break;
        }
        if (instruction.destination == PS_X86_FRAME_POINTER) {
            rule->callers_fp = PS_FP_ON_STACK;
            rule->callers_fp_at = (int32_t)height;
        }
        height += 8;
    }
    ps_buffer_free(&scratch);
    ps_frame_rule_set_height(rule, height);
    rule->callers_fp_at -= (int32_t)height;
    return is_epilogue;
}

// Where a table goes by the frame pointer, the code's height serves for samples that have lost that register.
static bool from_tables(const struct ps_rule_query *query, struct ps_frame_rule *rule)
{
    const struct ps_frame_rule *code = &query->from_code;
    *rule = ps_unwind_tables_rule(query->module->tables, query->va);
    if (rule->kind == PS_RULE_CALLER && !rule->has_height && code->has_height) {
        rule->has_height = true;
        rule->is_confirmed = code->is_confirmed;
        rule->least = code->least;
        rule->likely = code->likely;
        rule->most = code->most;
    }
    return rule->kind != PS_RULE_NONE;
}

static bool from_stack_heights(const struct ps_rule_query *query, struct ps_frame_rule *rule)
{
    *rule = query->from_code;
    return rule->kind != PS_RULE_NONE;
}

// In 64-bit Windows, only a function that leaves the stack pointer alone may do without a table.
static bool from_leaf_convention(const struct ps_rule_query *query, struct ps_frame_rule *rule)
{
    *rule = (struct ps_frame_rule){PS_RULE_CALLER, .callers_fp = PS_FP_IN_REGISTER};
    ps_frame_rule_set_height(rule, 0);
    return query->is_ip && is_64_bit_windows(query->module->analysis->image);
}

// In order of trust. The first that returns true gives the rule.
static bool (*const sources[])(const struct ps_rule_query *, struct ps_frame_rule *) = {
    from_system_entry, from_epilogue, from_tables, from_stack_heights, from_leaf_convention,
};

struct ps_frame_rule ps_find_rule(const struct ps_rule_query *query)
{
    struct ps_frame_rule rule;
    for (size_t i = 0; i < PS_COUNT(sources); i++)
        if (sources[i](query, &rule))
            return rule;
    return (struct ps_frame_rule){0};
}
