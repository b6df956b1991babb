// Describing an address: the function that holds it, its frame, and the call before it.
#include "profstream/unwind/candidate.h"

#include "call_bytes.h"
#include "profstream/base/alloc.h"
#include "profstream/base/map.h"
#include "rules.h"

static struct ps_frame_size size_of(const struct ps_stack_frame *frame)
{
    const struct ps_frame_rule *rule = &frame->rule;
    if (!rule->has_height)
        return (struct ps_frame_size){0};
    const uint32_t most = rule->is_confirmed ? rule->likely : rule->most;
    const uint32_t loose = most - PS_MIN(frame->pushed, most);
    return (struct ps_frame_size){most, rule->is_confirmed ? rule->likely : rule->least,
                                  (uint16_t)PS_MIN(loose, UINT16_MAX), true};
}

static struct ps_candidate describe_frame(struct ps_module_cache *module, uint64_t va, bool is_ip)
{
    struct ps_function_node *function = ps_node_at(module, va);
    struct ps_stack_frame frame = {.removes = PS_ANY_REMOVAL, .expects = PS_ANY_REMOVAL};
    // In 64-bit code a callee removes no arguments, so a table's height leaves little for tracing to add.
    if (module->analysis->image->bits == 64)
        frame.rule = ps_unwind_tables_rule(module->tables, va);
    if (!frame.rule.has_height && function && module->tracer)
        frame = ps_stack_frame_at(module->tracer, function->function, va);
    return (struct ps_candidate){
        .va = va,
        .function = function,
        .is_taken = function && function->function->is_taken,
        .word_bytes = (uint8_t)(module->analysis->image->bits / 8),
        .size = size_of(&frame),
        .removes = frame.removes,
        .expects = frame.expects,
        .rule = ps_find_rule(&(struct ps_rule_query){module, function, va, is_ip, frame.rule}),
        .is_thread_start = ps_starts_threads(function),
    };
}

struct ps_candidate ps_candidate_of_ip(struct ps_module_cache *module, uint64_t va)
{
    return describe_frame(module, va, true);
}

// The compilers that write a perf map keep a frame pointer for perf's sake, or can be told to. Where one does
// not, the register leads to no call that fits, and the gap search takes over.
struct ps_candidate ps_candidate_of_jit(uint64_t address, uint32_t bits)
{
    const int32_t word_bytes = (int32_t)bits / 8;
    return (struct ps_candidate){
        .va = address,
        .word_bytes = (uint8_t)word_bytes,
        .rule = {.kind = PS_RULE_CALLER,
                 .has_fp = true,
                 .above_fp = word_bytes,
                 .callers_fp = PS_FP_ON_STACK,
                 .callers_fp_at = -word_bytes},
    };
}

bool ps_may_follow_call(const struct ps_image *image, uint64_t va)
{
    const struct ps_call_bytes call = ps_call_bytes_before(image, va);
    return call.is_indirect || (call.is_direct && ps_image_is_code(image, call.target));
}

struct ps_candidate ps_candidate_of_return(struct ps_module_cache *module, uint64_t va)
{
    struct ps_call call = {0};
    const bool is_decoded = module->reaches && ps_call_before(module->reaches, va, &call);
    if (!is_decoded && !ps_may_follow_call(module->analysis->image, va))
        return (struct ps_candidate){.va = va, .follows_no_call = true};

    // A call that never returns may be its function's last instruction, so the frame is that of the call.
    struct ps_candidate site = describe_frame(module, va - 1, false);
    site.va = va;
    const struct ps_function_node *next = ps_node_at(module, va);
    site.may_be_pointer = next && next != site.function && next->function->is_pointed_to;
    if (!is_decoded || !site.function)
        return site;

    const struct ps_reach *reach = call.reach;
    site.call = call;
    site.first_callee = reach->function_count ? ps_node_of(module, reach->functions[0]) : NULL;
    site.has_one_callee = reach->function_count == 1 && !reach->is_unknown && !ps_call_goes_anywhere(&site);
    site.has_pointer = reach->has_pointer;
    for (uint32_t i = 0; i < reach->import_count; i++)
        site.calls_back |= module->imports[reach->imports[i]].calls_back;
    return site;
}

uint64_t ps_candidate_hash(const struct ps_candidate *ip)
{
    const struct ps_frame_rule *rule = &ip->rule;
    const uint64_t parts[] = {
        (uintptr_t)ip->function,
        ip->foreign.module,
        ip->foreign.name,
        ip->size.most,
        ip->size.least,
        ip->size.loose,
        ip->size.is_known,
        ip->never_returns,
        rule->kind,
        rule->is_from_table,
        rule->has_height,
        rule->is_confirmed,
        rule->least,
        rule->likely,
        rule->most,
        rule->has_fp,
        (uint32_t)rule->above_fp,
        rule->fp_slack,
        rule->callers_fp,
        (uint32_t)rule->callers_fp_at,
    };
    return ps_hash(PS_KEY(parts));
}
