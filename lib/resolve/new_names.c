// Reading an image's list for a resolved stream, and judging whether it fits.
//
// If the image can still be found, the list is checked against it as usual. Otherwise the stream is the only
// witness: it says where the code lies, and where the sampled functions start. Say that the code lies from
// 0x1000 to 0x9000, and the list runs from 0x101000 to 0x108f00. No listed function is in the code at the
// base 0, and all are at Ghidra's base of 0x100000, so the list is moved down by that much.
#include "new_names.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"
#include "profstream/image/match.h"
#include "profstream/symbols/inventory.h"

#include <inttypes.h>

enum { FEWEST_TO_JUDGE = 4 };

// How the list and the stream agree, if the list has the image at `base`.
struct agreement {
    uint64_t base;
    size_t in_code;        // listed functions that start in the code
    size_t shared, inside; // the stream's functions that start where a listed one does, and within one
};

void ps_new_names_free(struct ps_new_names *names)
{
    free(names->module);
    free(names->path);
    free(names->build_id);
    free(names->list_path);
    ps_map_destroy(names->ends);
    ps_functions_free(&names->list);
}

static uint64_t stream_start(const struct ps_new_names *names, uint32_t id)
{
    return *(const uint64_t *)ps_map_key_struct(names->ends, id);
}

static struct agreement compare(const struct ps_new_names *names, uint64_t base)
{
    struct agreement result = {.base = base};
    for (size_t i = 0; i < names->list.count; i++) {
        const uint64_t offset = names->list.items[i].start - base;
        result.in_code += !names->code_end || (offset >= names->code_start && offset < names->code_end);
    }
    for (uint32_t id = 0; id < ps_map_count(names->ends); id++) {
        const uint64_t start = stream_start(names, id) - names->base + base;
        const struct ps_function *listed = ps_functions_at(&names->list, start);
        result.shared += listed && listed->start == start;
        result.inside += listed && listed->start != start;
    }
    return result;
}

static bool is_better(struct agreement a, struct agreement b)
{
    return a.in_code != b.in_code ? a.in_code > b.in_code : a.shared > b.shared;
}

static struct agreement choose_base(const struct ps_new_names *names, const struct ps_image_choice *choice)
{
    if (!names->has_base)
        return compare(names, names->base);
    // Ghidra loads a position-independent ELF file at one of the last two, for 64 and for 32 bits.
    const uint64_t bases[] = {names->base, 0x100000, 0x10000};
    const size_t count = names->base == 0 && !choice->has_base ? PS_COUNT(bases) : 1;
    struct agreement best = compare(names, choice->has_base ? choice->base : names->base);
    for (size_t i = 0; i < count; i++) {
        const struct agreement other = compare(names, bases[i]);
        if (is_better(other, best))
            best = other;
    }
    return best;
}

static bool fit_to_stream(struct ps_new_names *names, const struct ps_image_choice *choice, bool force,
                          struct ps_error *error)
{
    const struct agreement fit = choose_base(names, choice);
    for (size_t i = 0; i < names->list.count; i++)
        names->list.items[i].start += names->base - fit.base;
    ps_functions_sort(&names->list);
    if (fit.base != names->base && !choice->has_base)
        ps_warn(error, "%s: has %s at 0x%" PRIx64 "; the stream's addresses are that much lower",
                names->list_path, names->module, fit.base);

    // A list that does not tell functions from data may have few of its entries in the code.
    const bool is_elsewhere = fit.in_code * 2 < names->list.count && fit.shared == 0;
    if (!is_elsewhere && (fit.inside < FEWEST_TO_JUDGE || fit.inside <= fit.shared))
        return true;
    ps_fail_placed(error, "%s: does not fit the stream: %s; it may be of another build, or need --base; %s",
                   names->list_path,
                   is_elsewhere ? "most of its functions start outside the code"
                                : "most of the sampled functions start inside its functions",
                   force ? "going on, as --force says" : "give --force to use it as it is");
    if (force)
        ps_warn(error, "%s", error->message);
    return force;
}

// Returns the file that the user named for this image, or NULL. Where a filter took the notes away, the
// stream does not say what the first image is.
static const struct ps_module_file *named_file(const struct ps_new_names *names,
                                               const struct ps_image_set *set)
{
    for (size_t i = 0; i < set->chosen.count; i++) {
        const struct ps_module_file *file = set->chosen.items[i];
        if (!names->module || ps_module_file_is_named(file, ps_text_of(names->module)) ||
            ps_sha256_equal(&file->sha256, &names->sha256))
            return file;
    }
    return NULL;
}

// Returns the very image that the stream was resolved against, or NULL.
static struct ps_image *find_image(const struct ps_new_names *names, const struct ps_module_file *named,
                                   struct ps_finder *finder)
{
    const char *given = named && named->image ? named->image->path : NULL;
    if (!given && !names->sha256.hex[0] && !names->build_id)
        return NULL;
    const struct ps_wanted_image wanted = {names->module ? names->module : given, given ? given : names->path,
                                           .sha256 = names->sha256};
    struct ps_image *image = ps_finder_open(finder, &wanted, &(struct ps_error){0});
    char *build_id = image && names->build_id ? ps_image_build_id(image) : NULL;
    const bool is_same = !names->build_id || ps_text_is_nocase(ps_text_of(build_id), names->build_id);
    free(build_id);
    if (!is_same)
        ps_image_destroy(image);
    return is_same ? image : NULL;
}

bool ps_new_names_read(struct ps_new_names *names, struct ps_image_set *images, struct ps_error *error)
{
    if (names->is_read)
        return true;
    names->is_read = true;
    const struct ps_resolve_options *options = images->options;
    const struct ps_module_file *named = named_file(names, images);
    struct ps_image_choice choice = {0};
    if (named || (names->is_first && !options->images[0].path))
        choice = named ? *named->choice : options->images[0];
    struct ps_module_list list = {0};
    if (names->module && !ps_module_lists_find(images->lists, ps_text_of(names->module), &list, error))
        return false;
    if (choice.functions && list.is_explicit)
        return ps_fail_placed(error, "%s and %s are both lists for %s; give one", choice.functions, list.path,
                              names->module);
    if (!choice.functions)
        choice.functions = list.path;
    if (!choice.functions)
        return true;
    names->list_path = ps_text_copy(ps_text_of(choice.functions));
    struct ps_image *image = find_image(names, named, images->finder);
    if (image && !names->sha256.hex[0] && !ps_sha256_of_file(image->path, &names->sha256, error)) {
        ps_image_destroy(image);
        return false;
    }
    struct ps_input input;
    const struct ps_sources sources = {
        .origin = {image, choice.has_base, .base = choice.base},
        .sha256 = &names->sha256,
        .list = &input,
        .keeps_mangling = options->keeps_mangling,
        .force = options->force,
    };
    struct ps_inventory inventory = {0};
    bool ok =
        ps_input_open(&input, names->list_path, error) && ps_inventory_take(&inventory, &sources, error);
    ps_input_close(&input);
    free(inventory.export_id);
    names->list = inventory.functions;
    names->is_checked = image != NULL;
    ps_image_destroy(image);
    ok = ok && (names->is_checked || fit_to_stream(names, &choice, options->force, error));
    if (!ok) {
        ps_functions_free(&names->list);
        names->list = (struct ps_functions){0};
    }
    return ok;
}

// Ghidra's stand-in for a name must not replace a real one.
static bool has_real_name(const struct ps_function *function)
{
    uint64_t address = 0;
    struct ps_text name = ps_text_of(function->name);
    return name.length > 0 && !(ps_text_skip(&name, "FUN_") && ps_text_hex(name, &address));
}

const struct ps_function *ps_new_names_find(const struct ps_new_names *names, uint64_t start)
{
    const struct ps_function *function = ps_functions_starting(&names->list, start);
    return function && has_real_name(function) ? function : NULL;
}

// Returns the first named function of the list that starts after `start` and before `end`, or NULL.
static const struct ps_function *first_within(const struct ps_functions *list, uint64_t start, uint64_t end)
{
    const size_t rank = PS_RANK(list->items, list->count, start, start);
    const struct ps_function *next = rank < list->count ? &list->items[rank] : NULL;
    return next && next->start < end && has_real_name(next) ? next : NULL;
}

void ps_new_names_report(const struct ps_new_names *names, const struct ps_error *error)
{
    if (names->list.count == 0)
        return;
    const struct ps_function *example = NULL;
    size_t named = 0, divided = 0;
    for (uint32_t id = 0; id < ps_map_count(names->ends); id++) {
        const uint64_t start = stream_start(names, id), *end = ps_map_value(names->ends, id);
        const struct ps_function *other = first_within(&names->list, start, *end);
        // With the image, a function of unknown size was taken to reach the next one,
        // so its size says nothing.
        const struct ps_function *holder = names->is_checked ? NULL : ps_functions_at(&names->list, start);
        if (!other && holder && holder->start != start && has_real_name(holder))
            other = holder;
        named += ps_new_names_find(names, start) != NULL;
        divided += other != NULL;
        example = example ? example : other;
    }
    if (example)
        ps_warn(error,
                "%s: gives other bounds to %zu of the stream's %" PRIu32
                " functions, as with %.*s (0x%" PRIx64
                "); only names were changed, so resolve the raw samples to use those bounds",
                names->list_path, divided, ps_map_count(names->ends), PS_QUOTE(ps_text_of(example->name)),
                example->start);
    else if (named == 0)
        ps_warn(error, "%s: names none of the functions in the stream", names->list_path);
}
