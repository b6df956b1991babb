// Matching function lists to modules by name.
#include "profstream/symbols/module_lists.h"

#include "profstream/base/alloc.h"
#include "profstream/base/folder.h"

#include <sys/stat.h>

struct entry {
    struct ps_text module; // as the user wrote it, or the file's name without its suffix
    char *path;
    size_t value; // the index of the value that gave it
    bool is_explicit;
};

struct ps_module_lists {
    const char *const *values;
    size_t value_count;
    bool *is_used; // by value
    struct entry *entries;
    size_t count, capacity;
};

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool ps_is_by_module(const char *value)
{
    struct stat status;
    if (strcmp(value, "-") != 0 && stat(value, &status) == 0)
        return S_ISDIR(status.st_mode);
    const size_t length = strcspn(value, "=/");
    return length > 0 && value[length] == '=' && value[length + 1];
}

static void append(struct ps_module_lists *lists, struct entry entry)
{
    lists->entries = ps_grow(lists->entries, &lists->capacity, lists->count + 1, sizeof entry);
    lists->entries[lists->count++] = entry;
}

// The directory may hold the modules themselves, their PDBs and a disassembler's databases too.
static bool is_list_suffix(struct ps_text suffix)
{
    static const char *const suffixes[] = {"csv",  "tsv",   "txt", "map", "sym",  "nm",  "functions",
                                           "json", "jsonl", "xml", "idc", "dd32", "dd64"};
    for (size_t i = 0; i < PS_COUNT(suffixes); i++)
        if (ps_text_is_nocase(suffix, suffixes[i]))
            return true;
    return false;
}

static bool add_folder(struct ps_module_lists *lists, size_t value, struct ps_error *error)
{
    struct ps_folder folder;
    const size_t count_before = lists->count;
    const bool ok = ps_folder_list(&folder, lists->values[value], false, error);
    for (size_t i = 0; ok && i < folder.count; i++) {
        char *path = folder.files[i].path;
        const char *name = strrchr(path, '/') + 1, *dot = strrchr(name, '.');
        if (!dot || !is_list_suffix(ps_text_of(dot + 1)))
            continue;
        struct ps_text module = ps_text_between(name, dot);
        if (ps_text_ends_nocase(module, ".functions"))
            module.length -= strlen(".functions");
        append(lists, (struct entry){module, path, value, false});
        folder.files[i].path = NULL;
    }
    ps_folder_free(&folder);
    if (ok && lists->count == count_before)
        return ps_fail_placed(error,
                              "%s: is a directory that holds no list with a name such as engine.dll.csv",
                              lists->values[value]);
    return ok;
}

static bool add_explicit(struct ps_module_lists *lists, size_t value, struct ps_error *error)
{
    const char *text = lists->values[value], *equals = strchr(text, '='), *home = getenv("HOME");
    if (!equals)
        return ps_fail_placed(error, "%s: is no longer a directory", text);
    // A shell does not expand ~ in the middle of a word.
    const bool is_in_home = home && ps_text_starts(ps_text_of(equals + 1), "~/");
    char *path = is_in_home ? ps_format("%s%s", home, equals + 2) : ps_text_copy(ps_text_of(equals + 1));
    append(lists, (struct entry){ps_text_between(text, equals), path, value, true});
    struct stat status;
    if (strcmp(path, "-") == 0 || stat(path, &status) == 0)
        return true;
    ps_fail_errno(error, path);
    const struct ps_error cause = *error;
    return ps_fail_placed(error, "--functions %s: %s", text, cause.message);
}

struct ps_module_lists *ps_module_lists_create(const char *const *values, size_t count,
                                               struct ps_error *error)
{
    struct ps_module_lists *lists = ps_alloc(1, sizeof *lists);
    *lists = (struct ps_module_lists){values, count, .is_used = ps_alloc(count, sizeof(bool))};
    for (size_t i = 0; i < count; i++) {
        if (!(is_folder(values[i]) ? add_folder : add_explicit)(lists, i, error)) {
            ps_module_lists_destroy(lists);
            return NULL;
        }
    }
    return lists;
}

void ps_module_lists_destroy(struct ps_module_lists *lists)
{
    if (!lists)
        return;
    for (size_t i = 0; i < lists->count; i++)
        free(lists->entries[i].path);
    free(lists->entries);
    free(lists->is_used);
    free(lists);
}

// A name stands for a module if it is the module's own, or that without its suffix: engine for engine.dll,
// and libz or libz.so.1 for libz.so.1.2.13.
static bool stands_for(struct ps_text name, struct ps_text module)
{
    if (name.length > module.length ||
        !ps_text_equal_nocase(name, (struct ps_text){module.bytes, name.length}))
        return false;
    if (name.length == module.length)
        return true;
    const char *cut = module.bytes + name.length, *version = ps_text_find(module, ".so.");
    return *cut == '.' && cut >= (version ? version : ps_text_find_last(module, "."));
}

// Higher is better: MODULE=FILE goes before a directory, and a longer name before a shorter one.
static int compare_fit(const struct entry *a, const struct entry *b)
{
    if (a->is_explicit != b->is_explicit)
        return PS_COMPARE(a->is_explicit, b->is_explicit);
    return PS_COMPARE(a->module.length, b->module.length);
}

bool ps_module_lists_find(struct ps_module_lists *lists, struct ps_text module, struct ps_module_list *found,
                          struct ps_error *error)
{
    const struct entry *best = NULL, *rival = NULL;
    for (size_t i = 0; i < lists->count; i++) {
        const struct entry *entry = &lists->entries[i];
        if (!stands_for(entry->module, module))
            continue;
        const int order = best ? compare_fit(entry, best) : 1;
        if (order > 0) {
            best = entry;
            rival = NULL;
        } else if (order == 0 && strcmp(entry->path, best->path) != 0) {
            rival = entry;
        }
    }
    *found = (struct ps_module_list){0};
    if (!best)
        return true;
    if (rival)
        return ps_fail_placed(error,
                              "%s and %s are both lists for %.*s; choose with one --functions %.*s=FILE",
                              best->path, rival->path, PS_QUOTE(module), PS_QUOTE(module));
    lists->is_used[best->value] = true;
    *found = (struct ps_module_list){best->path, best->is_explicit};
    return true;
}

void ps_module_lists_warn_unused(const struct ps_module_lists *lists, const struct ps_error *error)
{
    for (size_t i = 0; i < lists->value_count; i++) {
        const char *value = lists->values[i];
        if (!lists->is_used[i])
            ps_warn(error, "--functions %s: was not used: %s", value,
                    is_folder(value) ? "no list there is named after a module, as engine.dll.csv would be"
                                     : "the stream has no module of that name");
    }
}
