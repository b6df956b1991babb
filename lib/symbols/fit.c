// Judging whether a list is of an image, and at which base it has it.
#include "profstream/symbols/formats/reader.h"

#include "profstream/analysis/discover.h"
#include "profstream/base/alloc.h"
#include "profstream/base/map.h"

#include <inttypes.h>

enum {
    PAGE_BYTES = 4096,
    FEWEST_TO_JUDGE = 4,
    FEWEST_TO_NEED_CALLS = 20,
    STARTS_TO_POLL = 64,
    ENTERED = PS_TRAIT_CALLED | PS_TRAIT_POINTED | PS_TRAIT_START,
};

// How a list's starts fall, if the list has the image at `base`. Each count is part of the one before.
struct fit {
    uint64_t base;
    size_t total, in_code;
    size_t seen;    // in code that could be decoded without the list
    size_t likely;  // where a function could start
    size_t entered; // where a call, a pointer or a symbol leads
    bool is_mixed;  // the list does not tell functions from other labels
};

static bool follows_stop(const struct ps_code *code, uint64_t rva)
{
    const size_t next = ps_code_first_mark(code, rva);
    const struct ps_mark *before = next ? &code->marks[next - 1] : NULL;
    return before && ps_mark_end(before) == rva && (ps_mark_is_gap(before) || ps_mark_stops(before));
}

static const struct ps_functions *witnesses(const struct ps_list *list)
{
    return list->functions.count > 0 ? &list->functions : &list->labels;
}

static struct fit measure(const struct ps_list *list, const struct ps_code *code, uint64_t base)
{
    const struct ps_functions *table = witnesses(list);
    struct fit fit = {.base = base, .is_mixed = table == &list->labels};
    for (size_t i = 0; i < table->count; i++) {
        const uint64_t rva = table->items[i].start - base;
        const bool is_code = ps_image_is_code(code->image, code->image->base + rva);
        // Ghidra makes up thunks outside the image for an ELF file's imports, and labels may be mostly data.
        fit.total += is_code || !(table->items[i].is_thunk || (fit.is_mixed && rva < code->image->size));
        fit.in_code += is_code;
        const struct ps_code_section *section = is_code ? ps_code_section_at(code, rva) : NULL;
        const uint8_t traits = ps_code_traits(code, rva);
        if (section && (section->is_surely_code || traits)) {
            fit.seen++;
            fit.likely += traits & ENTERED || follows_stop(code, rva);
            fit.entered += (traits & ENTERED) != 0;
        }
    }
    return fit;
}

static bool is_in_code(const struct fit *fit)
{
    return fit->in_code > 0 && fit->in_code * 2 >= fit->total;
}

// A list may name only a few functions, so it is its starts that are counted, not the image's calls.
static bool is_good(const struct fit *fit)
{
    return is_in_code(fit) &&
           (fit->seen < FEWEST_TO_JUDGE || fit->likely * (fit->is_mixed ? 3 : 2) >= fit->seen) &&
           (fit->seen < FEWEST_TO_NEED_CALLS || fit->entered * 10 >= fit->seen);
}

static struct fit best_usual_fit(const struct ps_list *list, const struct ps_list_origin *origin,
                                 const struct ps_code *code)
{
    // Ghidra loads a position-independent ELF file at one of these, for 64 and for 32 bits.
    const struct ps_image *image = origin->image;
    const bool floats = image->format == PS_IMAGE_ELF && image->base == 0;
    const uint64_t others[] = {origin->has_base ? origin->base : image->base, floats ? 0x100000 : image->base,
                               floats ? 0x10000 : image->base};
    struct fit best = measure(list, code, image->base);
    for (size_t i = 0; i < PS_COUNT(others); i++) {
        const struct fit fit = others[i] == image->base ? best : measure(list, code, others[i]);
        if (is_good(&fit) && (!is_good(&best) || fit.likely > best.likely))
            best = fit;
    }
    return best;
}

struct poll {
    struct ps_map *votes; // by base
    uint64_t best;
    size_t most;
};

// Rebasing keeps a start's place in its page, so each call target at that place speaks for one base.
static void poll_section(struct poll *poll, const struct ps_code_section *section, uint64_t start)
{
    for (uint64_t at = (start - section->rva) % PAGE_BYTES; at < section->size && section->rva + at <= start;
         at += PAGE_BYTES) {
        const uint64_t base = start - section->rva - at;
        size_t *count = section->traits[at] & ENTERED ? ps_map_at(poll->votes, PS_KEY(base)) : NULL;
        if (count && ++*count > poll->most) {
            poll->most = *count;
            poll->best = base;
        }
    }
}

static uint64_t guess_base(const struct ps_functions *table, const struct ps_code *code)
{
    struct poll poll = {ps_map_create(sizeof(size_t)), code->image->base, FEWEST_TO_JUDGE - 1};
    for (size_t i = 0; i < table->count; i += table->count / STARTS_TO_POLL + 1)
        for (size_t j = 0; j < code->section_count; j++)
            poll_section(&poll, &code->sections[j], table->items[i].start);
    ps_map_destroy(poll.votes);
    return poll.best;
}

static void describe_misfit(struct ps_buffer *text, const struct ps_list *list, const struct ps_code *code,
                            const struct fit *fit)
{
    ps_buffer_format(text, "%s: does not fit %s: ", list->name, code->image->path);
    if (fit->total == 0)
        ps_buffer_add_string(text, "none of its names is in the code");
    else if (is_in_code(fit))
        ps_buffer_format(
            text, "hardly any call lands on a listed function: %zu of its %zu are called or pointed to",
            fit->entered, fit->seen);
    else
        ps_buffer_format(text, "%zu of its %zu functions start outside the code", fit->total - fit->in_code,
                         fit->total);
    const struct fit moved = measure(list, code, guess_base(witnesses(list), code));
    if (is_good(&moved) && moved.entered * 2 >= moved.total)
        ps_buffer_format(text,
                         "; it has the image rebased to 0x%" PRIx64 ", which `ps-functions LIST --image FILE "
                         "--base 0x%" PRIx64 "` undoes",
                         moved.base, moved.base);
    else
        ps_buffer_add_string(text, "; it may be of another build");
}

static bool judge(const struct ps_list *list, const struct ps_code *code, const struct fit *fit, bool force,
                  struct ps_error *error)
{
    if (is_good(fit)) {
        if (!fit->is_mixed && fit->in_code < fit->total)
            ps_warn(error, "%s: %zu of its %zu functions start outside the code of %s, and are left out",
                    list->name, fit->total - fit->in_code, fit->total, code->image->path);
        if (!fit->is_mixed && fit->likely * 5 < fit->seen * 4)
            ps_warn(error,
                    "%s: %zu of its %zu functions start inside other functions in %s; is it from this build?",
                    list->name, fit->seen - fit->likely, fit->total, code->image->path);
        return true;
    }
    struct ps_buffer text = {0};
    describe_misfit(&text, list, code, fit);
    if (force)
        ps_warn(error, "%s; going on, as --force says", ps_buffer_string(&text));
    else
        ps_fail_placed(error, "%s; give --force to use it as it is", ps_buffer_string(&text));
    ps_buffer_free(&text);
    return force;
}

static bool starts_in_code(const struct ps_function *function, const void *map)
{
    return ps_image_is_code(((const struct ps_code *)map)->image, function->start);
}

// A label that nothing enters is inside a function if it is data, or is branched to or run into.
static bool may_be_function(const struct ps_function *label, const void *map)
{
    const struct ps_code *code = map;
    const uint64_t rva = label->start - code->image->base;
    const uint8_t traits = ps_code_traits(code, rva);
    if (!starts_in_code(label, code))
        return false;
    if (label->size > 0 || traits & (PS_TRAIT_CALLED | PS_TRAIT_START))
        return true;
    if (traits & PS_TRAIT_POINTED)
        return !(traits & PS_TRAIT_DATA) && (!(traits & PS_TRAIT_CASE) || label->start % 16 == 0);
    return !traits || (!(traits & (PS_TRAIT_BRANCHED | PS_TRAIT_DATA)) && follows_stop(code, rva));
}

// Delphi keeps constants between its routines, which mislead the scan, but its maps name none of them. They
// do name the data of a type, as in `System..TObject`.
static bool may_be_routine(const struct ps_function *label, const void *map)
{
    const bool is_type = !label->name || label->name[0] == '.' || strstr(label->name, "..");
    return is_type ? may_be_function(label, map) : starts_in_code(label, map);
}

static bool is_apart(const struct ps_function *label, const void *functions)
{
    const struct ps_function *holder = ps_functions_at(functions, label->start);
    return !holder || holder->start == label->start || label->size > 0;
}

bool ps_list_fit(struct ps_list *list, const struct ps_list_origin *origin, bool force,
                 struct ps_error *error)
{
    // The witness is a scan that knows nothing of the list.
    struct ps_functions symbols = {0};
    struct ps_code *code = ps_discover(origin->image, &symbols, error);
    ps_functions_free(&symbols);
    if (!code)
        return false;
    const struct fit fit = best_usual_fit(list, origin, code);
    bool ok = judge(list, code, &fit, force, error);
    if (ok && fit.base != origin->image->base && !(origin->has_base && origin->base == fit.base))
        ps_warn(error,
                "%s: has %s at 0x%" PRIx64 "; addresses are shown as in the file, which is that much lower",
                list->name, origin->image->path, fit.base);
    ps_list_move(list, origin->image->base - fit.base);
    ps_functions_keep(&list->functions, starts_in_code, code);
    ok = ok && ps_sizes_settle(list, code, error);
    ps_functions_keep(&list->labels, list->has_only_routines ? may_be_routine : may_be_function, code);
    ps_functions_keep(&list->labels, is_apart, &list->functions);
    ps_code_destroy(code);
    return ok;
}
