// Counting running samples by the unresolved library that they lie in.
#include "libraries.h"

#include "profstream/profile/name_match.h"

#include "profstream/base/alloc.h"

// They only feed a hint, so past these it may be missing.
enum { MOST_PATHS = 1 << 12, MOST_PAIRS = 1 << 16 };

struct library {
    uint32_t id;
    char *path;
};

struct pair {
    uint32_t group, library;
};

struct ps_libraries ps_libraries_start(void)
{
    return (struct ps_libraries){ps_map_create(sizeof(struct library)), ps_map_create(sizeof(uint64_t))};
}

static const char *path_of(const struct ps_libraries *libraries, uint32_t id)
{
    return ((const struct library *)ps_map_value(libraries->paths, id))->path;
}

void ps_libraries_free(struct ps_libraries *libraries)
{
    for (uint32_t id = 0; id < ps_map_count(libraries->paths); id++)
        free(((struct library *)ps_map_value(libraries->paths, id))->path);
    ps_map_destroy(libraries->paths);
    ps_map_destroy(libraries->samples);
}

// The C runtime, Wine and Windows. A program's own libraries often lie in /usr/lib, so that says nothing.
static bool is_system(struct ps_text path)
{
    static const char *const names[] = {"libc.so", "libc-", "libm.so", "libpthread", "ld-"};
    static const char *const folders[] = {"/wine/", "/system32/", "/syswow64/", "\\system32\\",
                                          "\\syswow64\\"};
    bool found = false;
    for (size_t i = 0; i < PS_COUNT(names); i++)
        found |= ps_text_starts(ps_text_basename(path), names[i]);
    for (size_t i = 0; i < PS_COUNT(folders); i++)
        found |= ps_name_is_near(path, ps_text_of(folders[i]));
    return found;
}

void ps_libraries_note(struct ps_libraries *libraries, const struct ps_note *note)
{
    const uint32_t count = ps_map_count(libraries->paths);
    if (note->kind != PS_NOTE_MODULE || count >= MOST_PATHS)
        return;
    const struct ps_text name = ps_note_value(note, "name");
    char *path = ps_note_string(note, "path");
    if (path && name.length > 0 && !is_system(ps_text_of(path)) && !ps_map_get(libraries->paths, name))
        *(struct library *)ps_map_at(libraries->paths, name) = (struct library){count, path};
    else
        free(path);
}

void ps_libraries_count(struct ps_libraries *libraries, uint32_t group, const struct ps_sample *sample)
{
    if (sample->module.length == 0 || ps_map_count(libraries->paths) == 0 ||
        ps_map_count(libraries->samples) >= MOST_PAIRS)
        return;
    const struct library *library = ps_map_get(libraries->paths, sample->module);
    if (!library)
        return;
    const struct pair pair = {group, library->id};
    ++*(uint64_t *)ps_map_at(libraries->samples, PS_KEY(pair));
}

const char *ps_libraries_busiest(const struct ps_libraries *libraries, uint32_t group, uint64_t running)
{
    for (struct pair pair = {group, 0}; pair.library < ps_map_count(libraries->paths); pair.library++) {
        const uint64_t *samples = ps_map_get(libraries->samples, PS_KEY(pair));
        if (samples && *samples > running / 2)
            return path_of(libraries, pair.library);
    }
    return NULL;
}
