// Finding and reading sources, and choosing safe places for their copies.
#include "source.h"

#include "lines.h"
#include "profstream/base/alloc.h"
#include "profstream/base/input.h"
#include "profstream/base/limits.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/stat.h>

enum { TAB_WIDTH = 8 };

// Finding

static const char *next_part(const char *path)
{
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

// A glob may match the whole path, or its end from any part on.
static bool matches(const struct ps_strings *globs, const char *name)
{
    for (size_t i = 0; i < globs->count; i++)
        for (const char *end = name; end; end = next_part(end))
            if (fnmatch(globs->items[i], end, 0) == 0)
                return true;
    return false;
}

static const char *strip_base(const struct ps_strings *bases, const char *name)
{
    const char *rest = name;
    for (size_t i = 0; rest == name && i < bases->count; i++) {
        char *base = ps_path_plain(bases->items[i]);
        const size_t length = strlen(base);
        if (strncmp(name, base, length) == 0 && name[length] == '/')
            rest = name + length + 1;
        free(base);
    }
    return rest;
}

// Only a regular file will do: debug information may name a device or a FIFO.
static void try_path(struct ps_source *source, const char *folder, const char *path)
{
    if (source->path)
        return;
    char *whole = folder ? ps_format("%s/%s", folder, path + (*path == '/')) : ps_format("%s", path);
    struct stat status;
    if (strcmp(whole, "-") != 0 && stat(whole, &status) == 0 && S_ISREG(status.st_mode))
        source->path = whole;
    else
        free(whole);
}

void ps_source_find(struct ps_source *source, const char *name, const char *recorded,
                    const struct ps_annotate_options *options)
{
    *source = (struct ps_source){
        .name = name,
        .rest = strip_base(&options->base_folders, name),
        .is_selected = (options->included_files.count == 0 || matches(&options->included_files, name)) &&
                       !matches(&options->excluded_files, name),
    };
    const struct ps_strings *folders = &options->search_folders;
    for (size_t i = 0; i < folders->count; i++)
        try_path(source, folders->items[i], source->rest);
    try_path(source, NULL, source->rest);
    try_path(source, NULL, recorded);
    for (const char *end = source->rest; (end = next_part(end));)
        for (size_t i = 0; i < folders->count; i++)
            try_path(source, folders->items[i], end);
}

void ps_source_free(struct ps_source *source)
{
    for (size_t i = 0; i < source->line_count; i++)
        free(source->lines[i]);
    free(source->lines);
    free(source->path);
}

// Reading

static void add_line(struct ps_source *source, struct ps_text line)
{
    struct ps_buffer text = {0};
    for (struct ps_text part; ps_text_split(&line, '\t', &part);) {
        ps_buffer_add_printable(&text, part);
        if (line.bytes)
            ps_buffer_format(&text, "%*s", (int)(TAB_WIDTH - text.length % TAB_WIDTH), "");
    }
    source->lines = ps_grow(source->lines, &source->line_capacity, source->line_count + 1, sizeof(char *));
    source->lines[source->line_count++] = ps_text_copy(ps_buffer_text(&text));
    ps_buffer_free(&text);
}

static bool read_lines(struct ps_source *source, struct ps_input *input, struct ps_error *error)
{
    if (input->size > PS_MAX_SOURCE_BYTES)
        return ps_fail_placed(error, "%s: is larger than the limit of %d MiB", input->name,
                              PS_MAX_SOURCE_BYTES >> 20);
    struct ps_text line;
    while (ps_input_line(input, &line, error)) {
        if (!line.bytes)
            return true;
        add_line(source, line);
    }
    return ps_input_place(input, error);
}

void ps_source_read(struct ps_source *source, const struct ps_error *error)
{
    if (source->is_read)
        return;
    source->is_read = true;
    if (!source->path) {
        ps_warn(error, "%s: not found; say where the sources are with --search-dir DIR", source->name);
        return;
    }
    struct ps_error fault = {0};
    struct ps_input input;
    if (!ps_input_open(&input, source->path, &fault) || !read_lines(source, &input, &fault))
        ps_warn(error, "%s", fault.message);
    ps_input_close(&input);
}

const char *ps_source_line(const struct ps_source *source, uint64_t line)
{
    if (line - 1 < source->line_count)
        return source->lines[line - 1];
    return source->line_count ? "(past the end: the file has changed since the build)" : "(no text)";
}

// Copies

// A link is followed only in the part of the path that the user gave, which is `trusted` bytes long.
static bool make_folders(char *path, size_t trusted, struct ps_error *error)
{
    bool ok = true;
    for (char *slash = path; ok && (slash = strchr(slash + 1, '/'));) {
        struct stat status;
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            ok = ps_fail_errno(error, path);
        else if ((size_t)(slash - path) > trusted && (lstat(path, &status) != 0 || !S_ISDIR(status.st_mode)))
            ok = ps_fail_placed(error, "%s: is a link or a file, not a directory; give another --output-dir",
                                path);
        *slash = '/';
    }
    return ok;
}

static bool may_replace(const char *path, const struct ps_source *sources, size_t count,
                        struct ps_error *error)
{
    struct stat target, source;
    if (lstat(path, &target) != 0)
        return true;
    if (!S_ISREG(target.st_mode))
        return ps_fail_placed(error, "%s: is a link, or is not a regular file; give another --output-dir",
                              path);
    for (size_t i = 0; i < count; i++)
        if (sources[i].path && stat(sources[i].path, &source) == 0 && source.st_dev == target.st_dev &&
            source.st_ino == target.st_ino)
            return ps_fail_placed(error, "%s: is a source; give another --output-dir", path);
    return true;
}

char *ps_source_copy_path(const struct ps_source *source, const char *folder, const struct ps_source *sources,
                          size_t count, struct ps_map *taken, struct ps_error *error)
{
    struct ps_text rest = ps_text_of(source->rest);
    while (ps_text_skip(&rest, "/") || ps_text_skip(&rest, "../"))
        continue;
    struct ps_buffer path = {0};
    ps_buffer_format(&path, "%s/", folder);
    ps_buffer_add_printable(&path, rest);
    const size_t stem = path.length;
    bool is_new = false;
    for (unsigned twin = 1; !is_new; twin++) {
        path.length = stem;
        if (twin > 1)
            ps_buffer_format(&path, ".%u", twin);
        ps_buffer_add_string(&path, ".annotated");
        ps_map_add(taken, ps_buffer_text(&path), &is_new);
    }
    ps_buffer_string(&path);
    if (!make_folders(path.bytes, strlen(folder), error) || !may_replace(path.bytes, sources, count, error))
        ps_buffer_free(&path);
    return path.bytes;
}
