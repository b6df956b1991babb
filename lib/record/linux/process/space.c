// A process's address space: its mappings, and the ELF and PE modules among them.
#include "space.h"

#include "../../dump/access.h"
#include "../clock.h"
#include "mounts.h"
#include "proc.h"

#include "profstream/base/alloc.h"
#include "profstream/base/map.h"
#include "profstream/base/rank.h"

#include <elf.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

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

bool ps_space_is_gone(const struct ps_space *space)
{
    // An unmapped address is an error, while an address space that is gone reads as empty. A mapped one is
    // better still: for any other the kernel tries to grow a stack,
    // and locks the process out of its mappings.
    char byte;
    return pread(space->memory, &byte, 1, space->file_count ? (off_t)space->files[0].base : 0) == 0;
}

static const struct ps_mapping *mapping_above(const struct ps_space *space, uint64_t address)
{
    const size_t at = PS_RANK(space->mappings, space->mapping_count, end, address);
    return at < space->mapping_count ? &space->mappings[at] : NULL;
}

const struct ps_mapping *ps_space_at(const struct ps_space *space, uint64_t address)
{
    const struct ps_mapping *mapping = mapping_above(space, address);
    return mapping && mapping->start <= address ? mapping : NULL;
}

const struct ps_loaded *ps_space_module_at(const struct ps_space *space, uint64_t address)
{
    const size_t rank = PS_RANK(space->files, space->file_count, base, address);
    const struct ps_loaded *file = rank ? &space->files[rank - 1] : NULL;
    return file && file->is_module && address - file->base < file->size ? file : NULL;
}

bool ps_space_is_code(const struct ps_space *space, uint64_t address)
{
    const struct ps_mapping *mapping = ps_space_at(space, address);
    return mapping && mapping->is_executable;
}

bool ps_space_is_unread(const struct ps_space *space, uint64_t address)
{
    enum { UNREAD_BYTES = 16 << 20 }; // that we allow for a module whose size we do not know
    const size_t rank = PS_RANK(space->files, space->file_count, base, address);
    const struct ps_mapping *mapping = ps_space_at(space, address);
    const struct ps_loaded *file = rank ? &space->files[rank - 1] : NULL;
    if (!mapping || ps_space_module_at(space, address))
        return false;
    if (file &&
        (address - file->base < file->size || (file->is_unread && address - file->base < UNREAD_BYTES)))
        return true;
    // The list of mappings is no snapshot, so it may also lack the module's first page.
    return mapping->inode && !(file && file->inode == mapping->inode) &&
           (ps_text_find(mapping->path, ".so") || ps_text_ends_nocase(mapping->path, ".dll"));
}

struct ps_mapping ps_space_above(struct ps_space *space, uint64_t address)
{
    pthread_mutex_lock(&space->lock);
    const struct ps_mapping *found = mapping_above(space, address);
    struct ps_mapping mapping = found ? *found : (struct ps_mapping){0};
    pthread_mutex_unlock(&space->lock);
    mapping.path = (struct ps_text){0};
    return mapping;
}

bool ps_mapping_parse(struct ps_text line, struct ps_mapping *mapping)
{
    struct ps_text range = ps_text_word(&line), start = {0};
    const struct ps_text access = ps_text_word(&line), offset = ps_text_word(&line);
    ps_text_word(&line);
    const struct ps_text inode = ps_text_word(&line);
    *mapping = (struct ps_mapping){.is_readable = ps_text_find(access, "r"),
                                   .is_executable = ps_text_find(access, "x"),
                                   .path = ps_text_trim(line)};
    return ps_text_split(&range, '-', &start) && ps_text_hex(start, &mapping->start) &&
           ps_text_hex(range, &mapping->end) && ps_text_hex(offset, &mapping->offset) &&
           ps_text_decimal(inode, &mapping->inode);
}

// The kernel writes a newline in a path as \012, and leaves a backslash as it is. So a name that really has
// those four characters is misread, but it is the rarer.
static void restore_newlines(char *path, size_t *length)
{
    static const char escape[] = "\\012";
    size_t kept = 0;
    for (size_t at = 0; at < *length; at++) {
        path[kept] = path[at];
        if (path[at] == escape[0] && ps_text_starts((struct ps_text){path + at, *length - at}, escape)) {
            path[kept] = '\n';
            at += strlen(escape) - 1;
        }
        kept++;
    }
    *length = kept;
}

static void read_mappings(struct ps_space *space, pid_t tid)
{
    struct ps_text text = ps_proc_read(tid, "maps", &space->text);
    struct ps_mapping *mappings = NULL, *old = space->mappings;
    size_t count = 0, capacity = 0;
    uint64_t end = 0;
    for (struct ps_text line; ps_text_split(&text, '\n', &line);) {
        // The file is no snapshot: a mapping that changes meanwhile may come twice.
        struct ps_mapping mapping;
        if (!ps_mapping_parse(line, &mapping) || mapping.end <= end)
            continue;
        end = mapping.end;
        if (mapping.path.length > 0)
            restore_newlines(space->text.bytes + (mapping.path.bytes - space->text.bytes),
                             &mapping.path.length);
        mappings = ps_grow(mappings, &capacity, count + 1, sizeof mapping);
        mappings[count++] = mapping;
    }
    pthread_mutex_lock(&space->lock);
    space->mappings = mappings;
    space->mapping_count = count;
    pthread_mutex_unlock(&space->lock);
    free(old);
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

static void take_headers(struct ps_loaded *file, const struct ps_headers *headers)
{
    file->is_pe = headers->is_pe;
    file->is_library = headers->is_library;
    file->bits = headers->bits;
    file->size = headers->size;
    file->preferred_base = headers->base;
    file->entry = headers->entry_rva ? file->base + headers->entry_rva : 0;
    file->sections = ps_alloc(headers->segment_count, sizeof *file->sections);
    for (size_t i = 0; i < headers->segment_count; i++) {
        const struct ps_segment *segment = &headers->segments[i];
        const uint64_t start = file->base + segment->rva;
        if (segment->is_code)
            file->sections[file->section_count++] =
                (struct ps_code_range){start, start + segment->memory_size, false};
    }
}

static bool read_file_headers(const char *path, struct ps_headers *headers)
{
    struct ps_byte_source file;
    uint64_t size = 0;
    if (!ps_byte_source_open_file(&file, path, &size))
        return false;
    const bool ok = ps_headers_read(headers, &file);
    ps_byte_source_close(&file);
    return ok;
}

// The loader overwrites a PE's preferred base in memory, so its file is better, unless that has gone.
static bool read_headers(const struct ps_space *space, const struct ps_loaded *file,
                         struct ps_headers *headers)
{
    struct ps_byte_source memory;
    ps_byte_source_open_memory(&memory, space->memory);
    memory.start = file->base;
    const bool is_elf = ps_headers_read(headers, &memory) && !headers->is_pe;
    const bool ok = is_elf || read_file_headers(file->path, headers) || ps_headers_read(headers, &memory);
    ps_byte_source_close(&memory);
    return ok;
}

uint64_t ps_space_hash_header(const struct ps_space *space, uint64_t base)
{
    char header[1024];

    const size_t size = ps_memory_read(space->memory, base, header, sizeof header);
    const struct ps_text bytes = {header, size};
    return ps_text_starts(bytes, "\177ELF") || ps_text_starts(bytes, "MZ") ? ps_hash(bytes) : 0;
}

static bool has_same_header(const struct ps_space *space, const struct ps_loaded *file)
{
    // The exe stays for good, whatever a packer does to its header.
    return !file->is_module || file->base == space->exe_base || (file->is_pe && !file->is_library) ||
           file->header_hash == ps_space_hash_header(space, file->base);
}

static bool is_still_mapped(pid_t tid, const struct ps_mapping *mapping, struct ps_buffer *scratch)
{
    if (mapping->inode == 0)
        return true;
    const struct ps_text path = ps_proc_mapped_file(tid, mapping->start, mapping->end, scratch);
    return path.length > 0 ? ps_text_equal(path, mapping->path) : errno != ENOENT;
}

static struct ps_loaded examine(const struct ps_space *space, pid_t tid, const struct ps_mapping *mapping)
{
    struct ps_loaded file = {.base = mapping->start, .inode = mapping->inode};
    char magic[4] = {0};
    file.is_unread = ps_memory_read(space->memory, mapping->start, magic, sizeof magic) == 0;
    // Protectors wipe a PE's headers in memory.
    const bool is_named_pe =
        ps_text_ends_nocase(mapping->path, ".exe") || ps_text_ends_nocase(mapping->path, ".dll");
    const bool is_elf = memcmp(magic, "\177ELF", 4) == 0;
    if (!is_elf && memcmp(magic, "MZ", 2) != 0 && !is_named_pe)
        return file;
    file.header_hash = ps_space_hash_header(space, file.base);
    // Wine's preloader gives up its first page, and a Windows exe may be loaded there.
    struct ps_buffer scratch = {0};
    const struct ps_text path =
        is_elf && mapping->start == space->exe_base ? ps_proc_exe(tid, &scratch) : mapping->path;
    struct ps_text name = ps_text_basename(path);
    name.length -= ps_text_ends(name, deleted) ? strlen(deleted) : 0;
    const bool is_vdso = ps_text_is(path, "[vdso]");
    file.name = ps_text_copy(is_vdso ? ps_text_of("vdso") : name);
    file.path = is_vdso ? NULL : openable_path(tid, path);
    struct ps_headers headers;
    const bool has_headers = read_headers(space, &file, &headers);
    // Another module may have taken its place since the mappings were listed.
    file.is_unread |=
        file.base != space->exe_base && !(is_still_mapped(tid, mapping, &scratch) &&
                                          ps_space_hash_header(space, file.base) == file.header_hash);
    if (has_headers && !file.is_unread)
        take_headers(&file, &headers);
    ps_buffer_free(&scratch);
    return file;
}

static uint64_t find_entry(pid_t tid, uint32_t bits)
{
    struct ps_buffer scratch = {0};
    const struct ps_text vector = ps_proc_read(tid, "auxv", &scratch);
    uint64_t entry = 0;
    for (struct ps_cursor cursor = ps_cursor_of(vector.bytes, vector.length);
         !entry && ps_cursor_left(&cursor) > 0;) {
        const uint64_t key = ps_cursor_word(&cursor, bits), value = ps_cursor_word(&cursor, bits);
        entry = key == AT_ENTRY ? value : 0;
    }
    ps_buffer_free(&scratch);
    return entry;
}

// The kernel remembers where it started the exe, even if nothing of that file is mapped any more.
static uint64_t find_exe_base(pid_t tid)
{
    char *path = ps_format("/proc/%d/exe", tid);
    struct ps_headers headers;
    const uint64_t entry = read_file_headers(path, &headers) ? find_entry(tid, headers.bits) : 0;
    free(path);
    return entry ? entry - headers.entry_rva : 0;
}

// Says whether a mapping may be a module's first page. Reading a device's memory could disturb it.
static bool may_start_module(const struct ps_mapping *mapping)
{
    if (mapping->inode == 0)
        return ps_text_is(mapping->path, "[vdso]");
    return mapping->offset == 0 && ps_text_starts(mapping->path, "/") &&
           (!ps_text_starts(mapping->path, "/dev/") || ps_text_starts(mapping->path, "/dev/shm/"));
}

// An image that is only mapped as data, or not yet mapped in full, has no code to run. Wine and packers put
// code in memory that belongs to no file.
static bool has_code(const struct ps_space *space, const struct ps_loaded *file)
{
    for (size_t i = 0; i < file->section_count; i++) {
        const struct ps_mapping *code = ps_space_at(space, file->sections[i].start);
        if (code && code->is_executable &&
            (code->inode == 0 || code->inode == file->inode || ps_text_starts(code->path, "/memfd:")))
            return true;
    }
    return false;
}

// Takes what is known of the mapping out of the old list, so that each file is read once.
static struct ps_loaded recall(struct ps_space *space, pid_t tid, const struct ps_mapping *mapping)
{
    const size_t at = PS_RANK(space->files, space->file_count, base, mapping->start);
    struct ps_loaded *old = at ? &space->files[at - 1] : NULL;
    if (!old || old->is_unread || old->base != mapping->start || old->inode != mapping->inode ||
        !has_same_header(space, old) || (!old->size && old->base == space->exe_base))
        return examine(space, tid, mapping);
    const struct ps_loaded file = *old;
    *old = (struct ps_loaded){.base = file.base};
    return file;
}

bool ps_space_still_has(const struct ps_space *space, const struct ps_loaded *module,
                        struct ps_buffer *scratch)
{
    const struct ps_mapping *mapping = ps_space_at(space, module->base);
    return module->base == space->exe_base || !mapping ||
           (is_still_mapped(space->tid, mapping, scratch) && has_same_header(space, module));
}

bool ps_space_read(struct ps_space *space, pid_t tid)
{
    const uint64_t start_us = ps_clock_own_cpu_us();
    read_mappings(space, tid);
    space->cost_us = ps_clock_own_cpu_us() - start_us;
    if (!space->exe_base)
        space->exe_base = find_exe_base(tid);
    struct ps_loaded *files = NULL;
    size_t count = 0, capacity = 0;
    uint64_t taken = 0;
    for (size_t i = 0; i < space->mapping_count; i++) {
        const struct ps_mapping *mapping = &space->mappings[i];
        // A packer replaces the exe with what it unpacks.
        if (mapping->start < taken || (!may_start_module(mapping) && mapping->start != space->exe_base))
            continue;
        files = ps_grow(files, &capacity, count + 1, sizeof *files);
        struct ps_loaded *file = &files[count++];
        *file = recall(space, tid, mapping);
        file->is_new = !file->is_module;
        file->is_module = file->size > 0 && has_code(space, file);
        taken = file->is_module ? file->base + file->size : taken;
    }
    free_files(space);
    space->tid = tid;
    space->readings++;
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
    const struct ps_mapping *mapping = mapping_above(space, file->base);
    for (size_t i = 0; file->is_pe && i < file->section_count; i++)
        add_range(ranges, file->sections[i]);
    // Wine makes every page executable for a program that predates NX, and then the mappings say nothing.
    if (file->is_pe && mapping->is_executable)
        return;
    const uint64_t end = file->base + file->size;
    for (; mapping < space->mappings + space->mapping_count && mapping->start < end; mapping++)
        if (mapping->is_executable)
            add_range(ranges, (struct ps_code_range){mapping->start, PS_MIN(mapping->end, end), false});
}

static void add_anonymous_code(const struct ps_space *space, struct ranges *ranges)
{
    for (size_t i = 0; i < space->mapping_count; i++) {
        const struct ps_mapping *mapping = &space->mappings[i];
        const struct ps_loaded *module = ps_space_module_at(space, mapping->start);
        // The kernel joins a module's last pages to a neighbour that has the same protection.
        const uint64_t start = module ? module->base + module->size : mapping->start;
        if (mapping->is_executable && start < mapping->end && !ps_text_is(mapping->path, "[vsyscall]"))
            add_range(ranges, (struct ps_code_range){start, mapping->end, .is_anonymous = true});
    }
}

bool ps_space_emit(const struct ps_space *space, struct ps_recording *recording, struct ps_error *error)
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
