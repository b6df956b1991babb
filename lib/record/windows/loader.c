// Following the loader's list of a process's modules. The process is as wide as we are, so its types are
// ours.
#include "loader.h"

#include "../dump/access.h"
#include "../system.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"

// New modules join the end of the list, so a glance at that finds them. Only a walk finds those that left.
enum { GLANCE_US = 5000, WALK_US = 2000000 };
enum { PAGE_BYTES = 4096 };

struct entry {
    uint64_t next, base, size, path, path_bytes, stamp;
};

struct ps_loaded {
    struct entry entry;
    bool is_listed;
    struct ps_code_range code[PS_MAX_SEGMENTS];
    size_t code_count;
};

void ps_loader_free(struct ps_loader *loader)
{
    free(loader->modules);
}

static bool read_entry(const struct ps_loader *loader, uint64_t link, struct entry *entry)
{
    LDR_DATA_TABLE_ENTRY raw;
    if (link == loader->head ||
        !ps_win32_read(loader->process, link - offsetof(LDR_DATA_TABLE_ENTRY, InMemoryOrderLinks), &raw,
                       sizeof raw))
        return false;
    *entry = (struct entry){.next = (uintptr_t)raw.InMemoryOrderLinks.Flink,
                            .base = (uintptr_t)raw.DllBase,
                            .size = (uint32_t)(uintptr_t)raw.Reserved3[1], // SizeOfImage
                            .path = (uintptr_t)raw.FullDllName.Buffer,
                            .path_bytes = raw.FullDllName.Length,
                            .stamp = raw.TimeDateStamp};
    return true;
}

enum end { FIRST, LAST };

static bool read_end(const struct ps_loader *loader, enum end end, struct entry *entry)
{
    LIST_ENTRY head;
    return ps_win32_read(loader->process, loader->head, &head, sizeof head) &&
           read_entry(loader, (uintptr_t)(end == FIRST ? head.Flink : head.Blink), entry);
}

// Returns the path, for the caller to free, or NULL.
static wchar_t *read_path(const struct ps_loader *loader, const struct entry *entry)
{
    wchar_t *path = ps_alloc((size_t)entry->path_bytes / sizeof *path + 2, sizeof *path);
    if (ps_win32_read(loader->process, entry->path, path, (size_t)entry->path_bytes) && *path)
        return path;
    free(path);
    return NULL;
}

static void find_code(const struct ps_loader *loader, struct ps_loaded *module)
{
    const uint64_t base = module->entry.base;
    struct ps_byte_source memory;
    ps_byte_source_open_memory(&memory, (intptr_t)loader->process);
    memory.start = base;
    struct ps_headers headers;
    const bool has_headers = ps_headers_read(&headers, &memory);
    ps_byte_source_close(&memory);
    // Protectors wipe the headers, and then any part may be code.
    if (!has_headers) {
        module->code[module->code_count++] = (struct ps_code_range){base, base + module->entry.size, false};
        return;
    }
    for (size_t i = 0; i < headers.segment_count; i++) {
        const struct ps_segment *segment = &headers.segments[i];
        const uint64_t start = base + segment->rva;
        // Patches live in the padding after a section's code, which is loaded with it.
        const uint64_t end = (start + segment->memory_size + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
        if (segment->is_code)
            module->code[module->code_count++] = (struct ps_code_range){start, end, false};
    }
}

static bool find_head(struct ps_loader *loader)
{
    PROCESS_BASIC_INFORMATION basics;
    uintptr_t data = 0;
    if (!NT_SUCCESS(NtQueryInformationProcess(loader->process, ProcessBasicInformation, &basics,
                                              sizeof basics, NULL)) ||
        !ps_win32_read(loader->process, (uintptr_t)basics.PebBaseAddress + offsetof(PEB, Ldr), &data,
                       sizeof data))
        return false;
    loader->head = data + offsetof(PEB_LDR_DATA, InMemoryOrderModuleList);
    return data != 0;
}

// The loader overwrites the preferred base in memory, so only the file has it.
static void read_exe(const wchar_t *path, struct ps_recorded_program *program, struct ps_sha256 *hash)
{
    char *name = ps_win32_utf8(path);
    struct ps_byte_source file;
    struct ps_headers headers;
    uint64_t size = 0;
    if (ps_byte_source_open_file(&file, name, &size)) {
        if (ps_headers_read(&headers, &file))
            program->preferred_base = headers.base;
        ps_byte_source_close(&file);
    }
    if (ps_sha256_of_file(name, hash, &(struct ps_error){0}))
        program->sha256 = hash->hex;
    free(name);
}

bool ps_loader_program(struct ps_loader *loader, struct ps_recorded_program *program, struct ps_sha256 *hash)
{
    struct entry exe;
    wchar_t *path = find_head(loader) && read_end(loader, FIRST, &exe) ? read_path(loader, &exe) : NULL;
    if (!path)
        return false;
    *program = (struct ps_recorded_program){.base = exe.base,
                                            .preferred_base = exe.base,
                                            .bits = 8 * sizeof(void *),
                                            .memory = (intptr_t)loader->process};
    read_exe(path, program, hash);
    free(path);
    return true;
}

static struct ps_loaded *find_known(const struct ps_loader *loader, const struct entry *entry)
{
    for (size_t i = 0; i < loader->count; i++) {
        const struct entry *known = &loader->modules[i].entry;
        if (known->base == entry->base && known->size == entry->size && known->path == entry->path &&
            known->path_bytes == entry->path_bytes && known->stamp == entry->stamp)
            return &loader->modules[i];
    }
    return NULL;
}

static bool add_module(struct ps_loader *loader, const struct entry *entry, struct ps_recording *recording,
                       struct ps_error *error)
{
    wchar_t *wide = entry->base && entry->size ? read_path(loader, entry) : NULL;
    if (!wide)
        return true;
    loader->modules = ps_grow(loader->modules, &loader->capacity, loader->count + 1, sizeof *loader->modules);
    struct ps_loaded *loaded = &loader->modules[loader->count++];
    *loaded = (struct ps_loaded){.entry = *entry, .is_listed = true};
    find_code(loader, loaded);

    char *path = ps_win32_host_path(wide);
    const struct ps_module module = {.base = entry->base,
                                     .size = entry->size,
                                     .name = ps_text_basename(ps_text_of(path)).bytes,
                                     .path = path};
    ps_waits_learn(&loader->waits, &module);
    const bool ok = ps_recording_module(recording, &module, true, error);
    free(path);
    free(wide);
    return ok;
}

static void send_code(const struct ps_loader *loader, struct ps_recording *recording)
{
    struct ps_code_range *ranges = ps_alloc(loader->count * PS_MAX_SEGMENTS, sizeof *ranges);
    size_t count = 0;
    for (size_t i = 0; i < loader->count; i++)
        for (size_t k = 0; k < loader->modules[i].code_count; k++)
            ranges[count++] = loader->modules[i].code[k];
    ps_recording_set_code(recording, ranges, count);
    free(ranges);
}

static void forget_unlisted(struct ps_loader *loader)
{
    for (size_t i = loader->count; i-- > 0;)
        if (!loader->modules[i].is_listed)
            loader->modules[i] = loader->modules[--loader->count];
}

// The list may change under us. A walk that does not come back to the head proves no module gone.
static bool walk(struct ps_loader *loader, struct ps_recording *recording, struct ps_error *error)
{
    for (size_t i = 0; i < loader->count; i++)
        loader->modules[i].is_listed = false;
    struct entry entry = {0};
    bool has_entry = read_end(loader, FIRST, &entry);
    for (size_t steps = 0; has_entry && steps < PS_MAX_MODULES; steps++) {
        struct ps_loaded *known = find_known(loader, &entry);
        if (known)
            known->is_listed = true;
        else if (!add_module(loader, &entry, recording, error))
            return false;
        has_entry = read_entry(loader, entry.next, &entry);
    }
    if (entry.next == loader->head)
        forget_unlisted(loader);
    send_code(loader, recording);
    return true;
}

bool ps_loader_refresh(struct ps_loader *loader, struct ps_recording *recording, struct ps_error *error)
{
    const uint64_t now_us = ps_clock_us();
    if (loader->count > 0 && now_us - loader->glanced_us < GLANCE_US)
        return true;
    loader->glanced_us = now_us;
    struct entry last;
    if (now_us - loader->walked_us < WALK_US && read_end(loader, LAST, &last) && find_known(loader, &last))
        return true;
    loader->walked_us = now_us;
    return walk(loader, recording, error);
}
