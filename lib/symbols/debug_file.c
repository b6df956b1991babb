// Finding a module's debug file, and joining its functions to those that are known.
#include "profstream/symbols/debug_file.h"

#include "pdb.h"
#include "profstream/base/alloc.h"
#include "profstream/base/folder.h"
#include "profstream/image/debug_link.h"

#include <sys/stat.h>

#define SYSTEM_FOLDER "/usr/lib/debug"

struct search {
    const struct ps_image *image;
    struct ps_debug_link link;
    struct stat image_status;
    char *home; // the image's directory, with no link in it
    struct ps_functions found;
    bool is_found;
    struct ps_error refusal; // of the last file that was tried
};

static bool read_elf(struct search *search, const char *path)
{
    struct ps_image *debug = ps_debug_link_open_elf(search->image, &search->link, path, &search->refusal);
    bool ok = debug != NULL;
    for (size_t i = 0; ok && i < debug->symbol_count; i++) {
        const struct ps_symbol *symbol = &debug->symbols[i];
        ok = ps_functions_add(&search->found, symbol->va, symbol->size, ps_text_of(symbol->name),
                              &search->refusal);
    }
    ps_image_destroy(debug);
    ps_functions_sort(&search->found);
    return ok;
}

// Takes over `relative`, a path below `folder`. A PDB's letter case may differ on the disk.
static void try_file(struct search *search, struct ps_text folder, char *relative)
{
    struct ps_buffer path = {0};
    ps_buffer_add(&path, folder);
    struct ps_text rest = ps_text_of(relative);
    const bool is_pe = search->image->format == PS_IMAGE_PE;
    if (!is_pe)
        ps_buffer_format(&path, "/%s", relative + (relative[0] == '/'));
    for (struct ps_text part; is_pe && !search->is_found && ps_text_split(&rest, '/', &part);)
        if (part.length > 0)
            ps_folder_add_name(&path, part);
    struct stat status;
    // A debuglink may give the image's own name.
    if (!search->is_found && stat(ps_buffer_string(&path), &status) == 0 && S_ISREG(status.st_mode) &&
        (status.st_ino != search->image_status.st_ino || status.st_dev != search->image_status.st_dev)) {
        if (is_pe)
            search->is_found =
                ps_pdb_read(&search->found, path.bytes, search->image, search->link.id, &search->refusal);
        else
            search->is_found = read_elf(search, path.bytes);
        if (!search->is_found)
            ps_functions_free(&search->found);
    }
    ps_buffer_free(&path);
    free(relative);
}

static void try_pdbs(struct search *search, struct ps_text folder)
{
    const char *name = search->link.name, *id = search->link.id;
    if (!name || !id)
        return;
    // A large symbol store has one more level, for the first two letters.
    try_file(search, folder, ps_format("%s/%s/%s", name, id, name));
    if (name[0] != '.')
        try_file(search, folder, ps_format("%.2s/%s/%s/%s", name, name, id, name));
    try_file(search, folder, ps_format("%s", name));

    // A module and its PDB are often renamed together.
    const struct ps_text file = ps_text_basename(ps_text_of(search->image->path));
    const char *dot = ps_text_find_last(file, ".");
    char *renamed = ps_format("%.*s.pdb", (int)(dot ? (size_t)(dot - file.bytes) : file.length), file.bytes);
    if (ps_text_is_nocase(ps_text_of(renamed), name))
        free(renamed);
    else
        try_file(search, folder, renamed);
}

// These are the places where GDB looks.
static void try_elf_files(struct search *search, struct ps_text folder)
{
    const char *name = search->link.name, *id = search->link.id;
    if (id && strlen(id) > 2)
        try_file(search, folder, ps_format(".build-id/%.2s/%s.debug", id, id + 2));
    if (!name)
        return;
    try_file(search, folder, ps_format("%s", name));
    try_file(search, folder, ps_format(".debug/%s", name));
    try_file(search, folder, ps_format("%s/%s", search->home, name));
}

static void try_folder(struct search *search, struct ps_text folder)
{
    if (search->image->format == PS_IMAGE_PE)
        try_pdbs(search, folder);
    else
        try_elf_files(search, folder);
}

static struct ps_text folder_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? ps_text_between(path, slash) : ps_text_of(".");
}

static void find(struct search *search, const char *symbols_folder, const char *images_folder)
{
    const char *path = search->image->path;
    char *real_path = realpath(path, NULL);
    search->home = ps_text_copy(folder_of(real_path ? real_path : path));
    free(real_path);
    stat(path, &search->image_status);

    try_folder(search, folder_of(path));
    if (!ps_text_is(folder_of(path), search->home))
        try_folder(search, ps_text_of(search->home));
    if (symbols_folder)
        try_folder(search, ps_text_of(symbols_folder));
    if (images_folder)
        try_folder(search, ps_text_of(images_folder));
    if (search->image->format == PS_IMAGE_ELF)
        try_folder(search, ps_text_of(SYSTEM_FOLDER));
    free(search->home);
}

// A function inside a listed one would cut it in two, against the list's word.
static bool is_outside_listed(const struct ps_function *function, const void *table)
{
    const struct ps_function *holder = ps_functions_at(table, function->start);
    return !holder || holder->start == function->start;
}

static void forget_name(struct ps_function *function)
{
    free(function->name);
    function->name = NULL;
}

// Ghidra and IDA make these up for a function that nobody has named.
static bool is_placeholder(const char *name)
{
    struct ps_text rest = ps_text_of(name);
    uint64_t address = 0;
    return (ps_text_skip(&rest, "FUN_") || ps_text_skip(&rest, "sub_")) && rest.length >= 4 &&
           ps_text_hex(rest, &address);
}

static void settle_names(struct ps_functions *table, const struct ps_image *image, struct ps_functions *found)
{
    // Other modules call a function by the name that the image exports, and the unwinder knows some by it.
    ps_image_read_tables(image);
    for (size_t i = 0; i < image->symbol_count; i++) {
        struct ps_function *function = ps_functions_starting(found, image->symbols[i].va);
        if (function && image->symbols[i].name)
            forget_name(function);
    }
    for (size_t i = 0; i < table->count; i++) {
        struct ps_function *listed = &table->items[i];
        if (is_placeholder(listed->name) && ps_functions_starting(found, listed->start))
            forget_name(listed);
    }
}

bool ps_debug_file_add(struct ps_functions *table, const struct ps_image *image, const char *symbols_folder,
                       const char *images_folder, struct ps_error *error)
{
    struct stat status;
    if (symbols_folder && (stat(symbols_folder, &status) != 0 || !S_ISDIR(status.st_mode)))
        return ps_fail_placed(error, "%s: is not a directory, which --symbols needs", symbols_folder);
    struct search search = {image, ps_debug_link_read(image), .refusal = {.warn = error->warn}};
    find(&search, symbols_folder, images_folder);
    free(search.link.name);
    free(search.link.id);
    if (!search.is_found) {
        if (search.refusal.message[0])
            ps_warn(error, "%s; its names are not used", search.refusal.message);
        return true;
    }
    ps_functions_keep(&search.found, is_outside_listed, table);
    settle_names(table, image, &search.found);
    return ps_functions_absorb(table, &search.found, error) || ps_error_place(error, "%s", image->path);
}
