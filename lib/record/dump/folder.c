// Naming and writing the files in the folder that --dump names.
#include "folder.h"

#include "../system.h"
#include "access.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>

enum { MOST_NAMESAKES = 1000 };

static bool write_file(const char *path, struct ps_text bytes, struct ps_error *error)
{
    struct ps_stream_file *output = ps_stream_file_open(path, error);
    if (!output)
        return false;
    const bool is_written = ps_stream_file_write(output, bytes, error);
    return ps_stream_file_close(output, error) && is_written;
}

static char *temporary_path(const char *folder, uint64_t base)
{
    return ps_format("%s/.profstream-%" PRIx64 "-%" PRIx64, folder, ps_clock_unix_us(), base);
}

bool ps_dump_folder_prepare(const char *folder, struct ps_error *error)
{
    // If a folder above cannot be made, the last one will say so.
    for (const char *end = folder; (end = strpbrk(end, PS_PATH_SEPARATORS)); end++) {
        char *above = ps_text_copy(ps_text_between(folder, end));
        ps_make_folder(above, &(struct ps_error){0});
        free(above);
    }
    if (!ps_make_folder(folder, error))
        return false;
    char *trial = temporary_path(folder, 0);
    const bool ok = write_file(trial, (struct ps_text){0}, error);
    ps_remove_file(trial);
    free(trial);
    return ok;
}

enum occupant { NOTHING, SAME_BUILD, SAME_BUILD_UNPACKED, OTHER };

static enum occupant occupant_of(const char *path, const struct ps_identity *identity)
{
    struct ps_byte_source file;
    uint64_t size = 0;
    if (!ps_byte_source_open_file(&file, path, &size))
        return NOTHING;
    char trailer[PS_DUMP_TRAILER_BYTES];
    const bool is_dump = ps_dump_trailer_read(&file, size, trailer);
    ps_byte_source_close(&file);
    if (!is_dump || !ps_text_starts(ps_text_of(trailer), identity->text))
        return OTHER;
    return ps_identity_value(trailer, "unpacked").length ? SAME_BUILD_UNPACKED : SAME_BUILD;
}

static void add_trailer(struct ps_snapshot *snapshot, const struct ps_sha256 *sha256)
{
    const size_t end = snapshot->bytes.length + PS_DUMP_TRAILER_BYTES;
    ps_buffer_format(&snapshot->bytes, PS_DUMP_MARK "%s size=0x%" PRIx64 " sha256=%s%s",
                     snapshot->module->identity.text, snapshot->module->size, sha256->hex,
                     snapshot->is_unpacked ? " unpacked=1" : "");
    ps_snapshot_extend(snapshot, end);
}

// A snapshot from before the unpacking, or one made from the file, must not replace a better one.
static bool is_worth_saving(const struct ps_snapshot *snapshot, enum occupant occupant)
{
    if (occupant == SAME_BUILD_UNPACKED)
        return snapshot->is_unpacked;
    return occupant == NOTHING || snapshot->is_from_memory;
}

static bool save_as(const char *folder, const char *path, const struct ps_snapshot *snapshot,
                    struct ps_error *error)
{
    char *temporary = temporary_path(folder, snapshot->module->base);
    const bool ok = ps_make_folder(folder, error) &&
                    write_file(temporary, ps_buffer_text(&snapshot->bytes), error) &&
                    ps_replace_file(temporary, path, error);
    if (!ok)
        ps_remove_file(temporary);
    free(temporary);
    return ok;
}

bool ps_dump_folder_save(const char *folder, struct ps_snapshot *snapshot, const struct ps_sha256 *sha256,
                         struct ps_error *error)
{
    add_trailer(snapshot, sha256);
    for (int number = 1; number <= MOST_NAMESAKES; number++) {
        char *inner = number == 1 ? ps_format("%s", folder) : ps_format("%s/%d", folder, number);
        char *path = ps_format("%s/%s", inner, snapshot->module->name);
        const enum occupant occupant = occupant_of(path, &snapshot->module->identity);
        const bool ok = occupant == OTHER || !is_worth_saving(snapshot, occupant) ||
                        save_as(inner, path, snapshot, error);
        free(path);
        free(inner);
        if (occupant != OTHER)
            return ok;
    }
    return ps_fail_placed(error, "%s: holds more files of that name than the limit of %d", folder,
                          MOST_NAMESAKES);
}
