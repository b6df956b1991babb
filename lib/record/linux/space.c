// A process's address space: its mappings, and the ELF and PE modules among them.
#include "space.h"

#include "../system.h"
#include "mounts.h"
#include "proc.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"
#include "profstream/image/image.h"

#include <sys/stat.h>

static const char deleted[] = " (deleted)";

static void free_file(struct ps_loaded *file)
{
    free(file->name);
    free(file->path);
    free(file->sections);
}

static void free_files(struct ps_space *space)
{
    for (size_t i = 0; i < space->file_count; i++)
        free_file(&space->files[i]);
    free(space->files);
}

void ps_space_free(struct ps_space *space)
{
    free_files(space);
    free(space->mappings);
    ps_buffer_free(&space->text);
}

const struct ps_mapping *ps_space_above(const struct ps_space *space, uint64_t address)
{
    const size_t at = PS_RANK(space->mappings, space->mapping_count, end, address);
    return at < space->mapping_count ? &space->mappings[at] : NULL;
}

const struct ps_mapping *ps_space_at(const struct ps_space *space, uint64_t address)
{
    const struct ps_mapping *mapping = ps_space_above(space, address);
    return mapping && mapping->start <= address ? mapping : NULL;
}

static bool parse_mapping(struct ps_text line, struct ps_mapping *mapping)
{
    struct ps_text range = ps_text_word(&line), start = {0};
    const struct ps_text access = ps_text_word(&line), offset = ps_text_word(&line);
    ps_text_word(&line);
    const struct ps_text inode = ps_text_word(&line);
    *mapping = (struct ps_mapping){.is_executable = ps_text_find(access, "x"), .path = ps_text_trim(line)};
    return ps_text_split(&range, '-', &start) && ps_text_hex(start, &mapping->start) &&
           ps_text_hex(range, &mapping->end) && ps_text_hex(offset, &mapping->offset) &&
           ps_text_decimal(inode, &mapping->inode);
}

static void read_mappings(struct ps_space *space, pid_t tid)
{
    struct ps_text text = ps_proc_read(tid, "maps", &space->text);
    space->mapping_count = 0;
    uint64_t end = 0;
    for (struct ps_text line; ps_text_split(&text, '\n', &line);) {
        // The file is no snapshot: a mapping that changes meanwhile may come twice.
        struct ps_mapping mapping;
        if (!parse_mapping(line, &mapping) || mapping.end <= end)
            continue;
        end = mapping.end;
        space->mappings =
            ps_grow(space->mappings, &space->mapping_capacity, space->mapping_count + 1, sizeof mapping);
        space->mappings[space->mapping_count++] = mapping;
    }
}

// Returns NULL for a file that is gone.
static char *openable_path(pid_t tid, struct ps_text path)
{
    struct ps_buffer scratch = {0};
    const bool is_exe = ps_text_equal(path, ps_proc_exe(tid, &scratch));
    ps_buffer_free(&scratch);
    char *plain = ps_text_copy(path);
    char *inner = is_exe ? ps_format("/proc/%d/exe", tid) : ps_format("/proc/%d/root%s", tid, plain);
    const bool is_gone = ps_text_ends(path, deleted) && stat(inner, &(struct stat){0}) != 0;
    char *chosen = is_gone ? NULL : ps_lasting_path(tid, plain, inner);
    free(plain);
    free(inner);
    return chosen;
}

static void take_image(struct ps_loaded *file, const struct ps_image *image)
{
    const uint64_t shift = file->base - image->base;
    file->is_pe = image->format == PS_IMAGE_PE;
    file->is_library = image->is_library;
    file->bits = image->bits;
    file->size = image->size;
    file->preferred_base = image->base;
    file->entry = image->entry ? image->entry + shift : 0;
    if (!file->is_pe)
        return;
    // Wine makes every page executable for a program that predates NX, so a PE's mappings say too little.
    file->sections = ps_alloc(image->section_count + 1, sizeof *file->sections);
    for (size_t i = 0; i < image->section_count; i++) {
        const struct ps_section *section = &image->sections[i];
        if (section->is_executable)
            file->sections[file->section_count++] = (struct ps_code_range){
                section->va + shift, section->va + shift + section->memory_size, false};
    }
}

// With no file to read, as for the vDSO or a library since replaced, the mappings give the extent.
static void take_extent(struct ps_loaded *file, const struct ps_space *space, const struct ps_mapping *first)
{
    const struct ps_mapping *last = first, *end = space->mappings + space->mapping_count;
    while (last + 1 < end && ps_text_equal(last[1].path, first->path))
        last++;
    file->is_library = true;
    file->size = last->end - first->start;
}

static struct ps_loaded examine(const struct ps_space *space, pid_t tid, const struct ps_mapping *mapping)
{
    struct ps_loaded file = {.base = mapping->start, .inode = mapping->inode};
    char magic[4] = {0};
    ps_memory_read(space->memory, mapping->start, magic, sizeof magic);
    const bool is_elf = memcmp(magic, "\177ELF", 4) == 0;
    if (!is_elf && memcmp(magic, "MZ", 2) != 0)
        return file;
    struct ps_text name = ps_text_basename(mapping->path);
    name.length -= ps_text_ends(name, deleted) ? strlen(deleted) : 0;
    file.name = mapping->inode ? ps_text_copy(name) : ps_format("vdso");
    file.path = mapping->inode ? openable_path(tid, mapping->path) : NULL;
    struct ps_image *image = file.path ? ps_image_open(file.path, &(struct ps_error){0}) : NULL;
    if (image)
        take_image(&file, image);
    else if (is_elf)
        take_extent(&file, space, mapping);
    ps_image_destroy(image);
    return file;
}

// Says whether a mapping may be a module's first page. Reading a device's memory could disturb it.
static bool may_start_module(const struct ps_mapping *mapping)
{
    if (mapping->inode == 0)
        return ps_text_is(mapping->path, "[vdso]");
    return mapping->offset == 0 && ps_text_starts(mapping->path, "/") &&
           (!ps_text_starts(mapping->path, "/dev/") || ps_text_starts(mapping->path, "/dev/shm/"));
}

// An image that is only mapped as data, or not yet mapped in full, has no code to run.
static bool has_code(const struct ps_space *space, const struct ps_loaded *file,
                     const struct ps_mapping *mapping)
{
    if (file->is_pe) {
        const struct ps_mapping *code =
            file->section_count ? ps_space_at(space, file->sections->start) : NULL;
        return code && code->is_executable && (code->inode == 0 || code->inode == file->inode);
    }
    const struct ps_mapping *end = space->mappings + space->mapping_count;
    for (; mapping < end && mapping->start < file->base + file->size; mapping++)
        if (mapping->is_executable && mapping->inode == file->inode)
            return true;
    return false;
}

// Takes what is known of the mapping out of the old list, so that each file is read once.
static struct ps_loaded recall(struct ps_space *space, pid_t tid, const struct ps_mapping *mapping)
{
    const size_t at = PS_RANK(space->files, space->file_count, base, mapping->start);
    struct ps_loaded *old = at ? &space->files[at - 1] : NULL;
    if (!old || old->base != mapping->start || old->inode != mapping->inode)
        return examine(space, tid, mapping);
    const struct ps_loaded file = *old;
    *old = (struct ps_loaded){.base = file.base};
    return file;
}

bool ps_space_read(struct ps_space *space, pid_t tid)
{
    const uint64_t start_us = ps_clock_us();
    read_mappings(space, tid);
    space->cost_us = ps_clock_us() - start_us;
    struct ps_loaded *files = NULL;
    size_t count = 0, capacity = 0;
    uint64_t taken = 0;
    for (size_t i = 0; i < space->mapping_count; i++) {
        const struct ps_mapping *mapping = &space->mappings[i];
        if (mapping->start < taken || !may_start_module(mapping))
            continue;
        files = ps_grow(files, &capacity, count + 1, sizeof *files);
        struct ps_loaded *file = &files[count++];
        *file = recall(space, tid, mapping);
        file->is_new = !file->is_module;
        file->is_module = file->size > 0 && has_code(space, file, mapping);
        taken = file->is_module ? file->base + file->size : taken;
    }
    free_files(space);
    space->files = files;
    space->file_count = count;
    return space->mapping_count > 0;
}

struct ranges {
    struct ps_code_range *items;
    size_t count, capacity;
};

static void add_range(struct ranges *ranges, struct ps_code_range range)
{
    ranges->items = ps_grow(ranges->items, &ranges->capacity, ranges->count + 1, sizeof range);
    ranges->items[ranges->count++] = range;
}

static void add_code(const struct ps_space *space, const struct ps_loaded *file, struct ranges *ranges)
{
    for (size_t i = 0; i < file->section_count; i++)
        add_range(ranges, file->sections[i]);
    if (file->is_pe)
        return;
    const struct ps_mapping *mapping = ps_space_above(space, file->base);
    const uint64_t end = file->base + file->size;
    for (; mapping < space->mappings + space->mapping_count && mapping->start < end; mapping++)
        if (mapping->is_executable)
            add_range(ranges, (struct ps_code_range){mapping->start, PS_MIN(mapping->end, end), false});
}

static void add_anonymous_code(const struct ps_space *space, struct ranges *ranges)
{
    for (size_t i = 0; i < space->mapping_count; i++) {
        const struct ps_mapping *mapping = &space->mappings[i];
        const size_t rank = PS_RANK(space->files, space->file_count, base, mapping->start);
        const struct ps_loaded *file = rank ? &space->files[rank - 1] : NULL;
        // The kernel joins a module's last pages to a neighbour that has the same protection.
        const uint64_t start = PS_MAX(mapping->start, file && file->is_module ? file->base + file->size : 0);
        if (mapping->is_executable && start < mapping->end && !ps_text_is(mapping->path, "[vsyscall]"))
            add_range(ranges, (struct ps_code_range){start, mapping->end, .is_anonymous = true});
    }
}

bool ps_space_tell(const struct ps_space *space, struct ps_recording *recording, struct ps_error *error)
{
    struct ranges ranges = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < space->file_count; i++) {
        const struct ps_loaded *file = &space->files[i];
        if (!file->is_module)
            continue;
        const struct ps_module module = {
            .base = file->base, .size = file->size, .name = file->name, .path = file->path};
        ok = ps_recording_module(recording, &module, file->is_new, error);
        add_code(space, file, &ranges);
    }
    add_anonymous_code(space, &ranges);
    ps_recording_set_code(recording, ranges.items, ranges.count);
    free(ranges.items);
    return ok;
}
