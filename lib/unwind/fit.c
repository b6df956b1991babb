// Judging whether a call can have led to a frame.
#include "fit.h"

#include "weights.h"

// The frame is in code that we do not have, so only its module is known, if that.
static enum ps_fit fit_of_unknown_frame(const struct ps_candidate *site, const struct ps_foreign *inner)
{
    const struct ps_reach *reach = site->call.reach;
    bool is_possible = reach->has_pointer || reach->has_slot || reach->is_unknown;
    for (uint32_t i = 0; i < reach->import_count; i++) {
        const struct ps_foreign *import = &site->function->module->imports[reach->imports[i]];
        if (inner->module && ps_foreign_weight(import, inner) >= PS_WEIGHT_IMPORT)
            return PS_FIT_PROVED;
        is_possible |= !import->stays_home;
    }
    return is_possible ? PS_FIT_POSSIBLE : PS_FIT_IMPOSSIBLE;
}

// An import goes by its name alone, because its module may forward it, and ELF names no module.
static bool imports_lead_to(const struct ps_candidate *site, const struct ps_function_node *inner)
{
    const struct ps_reach *reach = site->call.reach;
    const struct ps_import *imports = site->function->module->analysis->image->imports;
    const struct ps_analysis *analysis = inner->module->analysis;
    for (uint32_t i = 0; i < reach->import_count; i++) {
        const struct ps_function *callee = ps_analysis_export(analysis, imports[reach->imports[i]].name);
        if (callee && ps_node_leads_to(ps_node_of(inner->module, callee), inner))
            return true;
    }
    return false;
}

enum ps_fit ps_fit_of(const struct ps_candidate *site, const struct ps_candidate *inner)
{
    const struct ps_reach *reach = site->call.reach;
    if (!reach)
        return PS_FIT_POSSIBLE;
    if (!inner->function)
        return fit_of_unknown_frame(site, &inner->foreign);

    const bool is_same_module = site->function->module == inner->function->module;
    if (is_same_module && ps_reach_holds(reach, inner->function->function))
        return PS_FIT_PROVED;
    if (imports_lead_to(site, inner->function))
        return PS_FIT_PROVED;
    if (reach->is_unknown)
        return PS_FIT_POSSIBLE;
    const bool can_get_there =
        reach->has_pointer || reach->has_slot || (reach->import_count && !is_same_module);
    // A caller that restores its stack pointer from its frame pointer survives a callee of any convention.
    const bool agrees = site->rule.has_fp || ps_removals_agree(site->expects, inner->removes);
    if (can_get_there && inner->is_taken && agrees)
        return PS_FIT_POSSIBLE;
    return PS_FIT_IMPOSSIBLE;
}
