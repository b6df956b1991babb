// Working out what is at an address.
#include "address.h"

#include "code_check.h"
#include "profstream/base/alloc.h"
#include "profstream/stream/waits.h"
#include "profstream/unwind/classic.h"

void ps_address_reader_free(struct ps_address_reader *reader)
{
    for (size_t id = 0; id < reader->module_count; id++) {
        if (reader->modules[id])
            ps_module_cache_close(reader->modules[id]);
        free(reader->modules[id]);
    }
    free(reader->modules);
    for (size_t i = 0; i < PS_COUNT(reader->decoders); i++)
        ps_decoder_destroy(reader->decoders[i]);
}

bool ps_address_reader_check(struct ps_address_reader *reader, struct ps_error *error)
{
    if (!reader->has_failed)
        return true;
    reader->has_failed = false;
    if (reader->failure.placed)
        return ps_fail_placed(error, "%s", reader->failure.message);
    return ps_fail(error, "%s", reader->failure.message);
}

static struct ps_module_cache *module_of(struct ps_address_reader *reader, const struct ps_module_file *file)
{
    reader->modules = ps_extend(reader->modules, &reader->module_count, &reader->module_capacity,
                                file->id + 1U, sizeof(struct ps_module_cache *));
    struct ps_module_cache **module = &reader->modules[file->id];
    if (*module)
        return *module;
    struct ps_decoder **decoder = &reader->decoders[file->image->bits == 64];
    if (!*decoder)
        *decoder = ps_decoder_create(file->image->bits);
    *module = ps_alloc(1, sizeof **module);
    ps_module_cache_open(*module, file->analysis, *decoder);
    return *module;
}

static struct ps_file_address locate(struct ps_address_reader *reader, uint64_t address)
{
    struct ps_file_address location;
    reader->has_failed |= !ps_address_space_locate(reader->space, address, &location, &reader->failure);
    return location;
}

static bool is_shown(const struct ps_address_reader *reader, const struct ps_module_file *file)
{
    return file && (file->choice || reader->space->images.shows_all_modules);
}

// A call to an import of another chosen file is as good as a direct one.
static void follow_imports(struct ps_address_reader *reader, struct ps_candidate *site)
{
    const struct ps_address_space *space = reader->space;
    const struct ps_reach *reach = site->call.reach;
    for (uint32_t i = 0; reach && !site->callee && i < reach->import_count; i++) {
        const struct ps_import *import = &site->function->module->analysis->image->imports[reach->imports[i]];
        for (size_t j = 0; !site->callee && j < space->placement_count; j++) {
            const struct ps_module_file *file = space->placements[j].file;
            if (import->module && !ps_text_is_nocase(ps_text_of(file->module), import->module))
                continue;
            const struct ps_function *callee = ps_analysis_export(file->analysis, import->name);
            if (callee)
                site->callee = ps_node_at(module_of(reader, file), callee->start);
            else
                site->enters_program |= import->module != NULL;
        }
        // A capture with `#code` ranges keeps no word of any other module.
        site->enters_program |= space->images.shows_all_modules && space->code_count == 0;
    }
}

static bool is_code(const void *space, const struct ps_image *image, uint64_t va)
{
    return ps_address_space_is_code(space, image, va);
}

static void describe_jit_code(const struct ps_address_space *space, struct ps_address *address, bool is_ip)
{
    const uint64_t va = address->candidate.va;
    const struct ps_generated *generated = ps_jit_generated_at(&space->jit, va);
    struct ps_jit_function *named = space->jit.map ? ps_perf_map_at(space->jit.map, va) : NULL;
    // A word that holds a function's start is a pointer to it.
    if (named ? !is_ip && va == named->start : !generated)
        return;
    address->jit = named ? named : generated->region;
    address->candidate = ps_candidate_of_jit(va, space->bits ? space->bits : 64);
    if (generated && generated->never_returns && generated->rule.kind == PS_RULE_NONE)
        address->candidate.never_returns = true;
    else if (generated && (!named || generated->rule.kind == PS_RULE_CALLER))
        address->candidate.rule = generated->rule;
    address->is_shown = (named && space->jit.is_named) || space->images.shows_all_modules;
}

struct ps_address ps_describe_address(struct ps_address_reader *reader, uint64_t address, bool is_ip)
{
    const struct ps_file_address location = locate(reader, address);
    struct ps_module_file *file = location.file;
    struct ps_address described = {{.va = address}, .file = file, .is_shown = is_shown(reader, file)};
    if (!file)
        describe_jit_code(reader->space, &described, is_ip);
    // Most words that are no return address are told without the cost of an analysis.
    if (file && file->image && !file->choice && !is_ip && !ps_may_follow_call(file->image, location.va)) {
        described.candidate.follows_no_call = true;
        return described;
    }
    if (file)
        ps_image_set_analyse(&reader->space->images, file, &reader->failure);
    if (!file || !file->analysis) {
        described.candidate.foreign = ps_foreign_of(ps_text_of(file ? file->module : NULL), ps_text_of(NULL));
        return described;
    }
    struct ps_module_cache *module = module_of(reader, file);
    const bool is_classic = reader->space->images.options->method == PS_METHOD_CLASSIC;
    if (is_classic && is_ip) {
        described.candidate = (struct ps_candidate){location.va, .function = ps_node_at(module, location.va)};
    } else if (is_classic) {
        described.candidate =
            ps_classic_candidate(module, location.va, (struct ps_code_test){is_code, reader->space});
    } else if (is_ip) {
        described.candidate = ps_candidate_of_ip(module, location.va);
    } else {
        described.candidate = ps_candidate_of_return(module, location.va);
        follow_imports(reader, &described.candidate);
    }
    if (!described.candidate.function)
        described.candidate.foreign = ps_foreign_of(ps_text_of(file->module), ps_text_of(NULL));
    reader->has_failed |= file->choice && !ps_image_check(file->image, &reader->failure);
    return described;
}

const struct ps_import *ps_called_import(const struct ps_address *site)
{
    const struct ps_reach *reach = site->candidate.call.reach;
    if (!reach || reach->import_count != 1 || reach->has_pointer || reach->has_slot || reach->is_unknown)
        return NULL;
    const struct ps_import *import = &site->file->image->imports[reach->imports[0]];
    return import->name ? import : NULL;
}

// ELF does not say which module an import is of. The loader looks in the order of loading, which runs from
// the highest address down. Returns the next module to look in, or NULL.
static const struct ps_module *module_below(const struct ps_modules *modules, const struct ps_import *import,
                                            uint64_t limit)
{
    const struct ps_module *found = NULL;
    for (size_t i = 0; i < ps_modules_count(modules); i++) {
        const struct ps_module *module = ps_modules_get(modules, i);
        if (module->base < limit && (!found || module->base > found->base) &&
            (!import->module || ps_text_is_nocase(ps_text_of(module->name), import->module)))
            found = module;
    }
    return found;
}

uint64_t ps_find_export(struct ps_address_reader *reader, const struct ps_import *import)
{
    struct ps_address_space *space = reader->space;
    for (const struct ps_module *module = module_below(space->modules, import, UINT64_MAX); module;
         module = module_below(space->modules, import, module->base)) {
        struct ps_module_file *file = locate(reader, module->base).file;
        // A library whose file is missing may well be the one.
        if (module->path && !(file && file->image))
            return 0;
        if (!file || !file->image || !(import->module || ps_image_may_export(file->image, import->name)))
            continue;
        ps_image_set_analyse(&space->images, file, &reader->failure);
        const struct ps_function *function =
            file->analysis ? ps_analysis_export(file->analysis, import->name) : NULL;
        if (function)
            return function->start - file->image->base + module->base;
    }
    return 0;
}

bool ps_is_return(struct ps_address_reader *reader, uint64_t word)
{
    if (ps_address_space_locate_chosen(reader->space, word).file) {
        const struct ps_candidate site = ps_describe_address(reader, word, false).candidate;
        if (reader->space->images.options->method == PS_METHOD_CLASSIC)
            return !site.follows_no_call;
        return site.call.reach != NULL;
    }
    if (!reader->space->images.shows_all_modules)
        return false;
    const struct ps_file_address location = locate(reader, word);
    return location.file && location.file->image && ps_may_follow_call(location.file->image, location.va);
}

// A module that was not chosen is known only from its note, which the sample's own field must bear out.
static bool agrees_with_notes(const struct ps_address_space *space, const struct ps_sample *sample,
                              struct ps_text module_name)
{
    const struct ps_module *module = ps_modules_at(space->modules, sample->ip);
    if (!module)
        return module_name.length == 0;
    if (module_name.length == 0)
        return space->images.shows_all_modules;
    return ps_text_is_nocase(module_name, module->name) && sample->ip - module->base == sample->module_offset;
}

struct ps_address ps_describe_leaf(struct ps_address_reader *reader, const struct ps_sample *sample,
                                   struct ps_text module)
{
    struct ps_address leaf = {.candidate = {.va = sample->ip}};
    const struct ps_file_address chosen = ps_address_space_locate_chosen(reader->space, sample->ip);
    if (chosen.file)
        ps_check_sampled_code(chosen.file, chosen.va, &reader->failure);
    if (chosen.file || agrees_with_notes(reader->space, sample, module))
        leaf = ps_describe_address(reader, sample->ip, true);
    const struct ps_function *function = leaf.candidate.function ? leaf.candidate.function->function : NULL;
    const char *symbol = function && function->symbol ? function->symbol : function ? function->name : NULL;
    leaf.candidate.foreign = ps_foreign_of(module, ps_text_of(symbol));
    return leaf;
}

// The system's functions that do nothing but enter the kernel and block. Those that spin first are left out.
static const char *const windows_waits[] = {PS_WINDOWS_WAITS};

// clang-format off
static const char *const libc_waits[] = {
    "futex", "futex_wait", "__futex_abstimed_wait_common", "__futex_abstimed_wait_cancelable64",
    "__lll_lock_wait", "__lll_lock_wait_private", "pthread_cond_wait", "pthread_cond_timedwait", "pthread_join",
    "nanosleep", "clock_nanosleep", "pause", "sigsuspend", "sigtimedwait", "wait4", "waitid", "waitpid",
    "poll", "ppoll", "select", "pselect", "epoll_wait", "epoll_pwait", "epoll_pwait2", "accept", "accept4",
};
// clang-format on

static bool is_among(struct ps_text name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (ps_text_is(name, names[i]))
            return true;
    return false;
}

// A game may well have a `pause` or a `select` of its own.
static bool is_c_library(struct ps_text module)
{
    static const char *const prefixes[] = {"libc.", "libc-", "libpthread", "ld-musl"};
    for (size_t i = 0; i < PS_COUNT(prefixes); i++)
        if (ps_text_starts(module, prefixes[i]))
            return true;
    return false;
}

bool ps_address_is_wait(const struct ps_address *address)
{
    if (!address->candidate.function)
        return false;
    const struct ps_text name = ps_text_of(address->candidate.function->function->name);
    if (is_c_library(ps_text_of(address->file->module)))
        return is_among(name, libc_waits, PS_COUNT(libc_waits));
    return address->file->image->is_library && is_among(name, windows_waits, PS_COUNT(windows_waits));
}
