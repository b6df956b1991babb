// Following the loader's list of a process's modules.
// The process is as wide as we are, so its types are ours.
#include "loader.h"

#include "../contexts.h"
#include "../dump/access.h"
#include "../system.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/base/rank.h"

// New modules join the end of the list, so reading that finds them. Only a walk finds all those that left.
enum { WALK_US = 2000000 };
enum { PAGE_BYTES = 4096, MOST_PATH_BYTES = UINT16_MAX };

struct entry {
    uint64_t link, next, previous; // its own address in the list, and its neighbours'
    uint64_t base, size, path, path_bytes, stamp;
};

struct ps_loader_module {
    struct entry entry;
    wchar_t *path;
    bool is_listed;
    bool is_permanent; // it is the exe, or the library that holds the loader
    bool is_confirmed; // for the sample in hand
    struct ps_code_range code[PS_MAX_SEGMENTS];
    size_t code_count;
};

void ps_loader_free(struct ps_loader *loader)
{
    for (size_t i = 0; i < loader->count; i++)
        free(loader->modules[i].path);
    free(loader->modules);
    free(loader->path);
}

static bool read_entry(const struct ps_loader *loader, uint64_t link, struct entry *entry)
{
    LDR_DATA_TABLE_ENTRY raw;
    if (link == loader->head ||
        !ps_win32_read(loader->process, link - offsetof(LDR_DATA_TABLE_ENTRY, InMemoryOrderLinks), &raw,
                       sizeof raw))
        return false;
    *entry = (struct entry){.link = link,
                            .next = (uintptr_t)raw.InMemoryOrderLinks.Flink,
                            .previous = (uintptr_t)raw.InMemoryOrderLinks.Blink,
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

// Returns the path, which lasts until the next is read, or NULL.
static const wchar_t *read_path(struct ps_loader *loader, const struct entry *entry)
{
    if (!loader->path)
        loader->path = ps_alloc(MOST_PATH_BYTES + sizeof(wchar_t), 1);
    if (!ps_win32_read(loader->process, entry->path, loader->path, (size_t)entry->path_bytes))
        return NULL;
    loader->path[entry->path_bytes / sizeof(wchar_t)] = 0;
    return loader->path[0] ? loader->path : NULL;
}

static void find_code(const struct ps_loader *loader, struct ps_loader_module *module)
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
    const wchar_t *path = find_head(loader) && read_end(loader, FIRST, &exe) ? read_path(loader, &exe) : NULL;
    if (!path)
        return false;
    *program = (struct ps_recorded_program){.base = exe.base,
                                            .preferred_base = exe.base,
                                            .bits = 8 * sizeof(void *),
                                            .memory = (intptr_t)loader->process};
    read_exe(path, program, hash);
    return true;
}

// Returns the last module that has any of the `size` addresses from `base` on, or NULL.
static struct ps_loader_module *find(const struct ps_loader *loader, uint64_t base, uint64_t size)
{
    const size_t rank = PS_RANK(loader->modules, loader->count, entry.base, base + size - 1);
    struct ps_loader_module *module = rank ? &loader->modules[rank - 1] : NULL;
    return module && module->entry.base + module->entry.size > base ? module : NULL;
}

// A module that takes another's place often gets the same memory for its entry and its path too.
static struct ps_loader_module *find_known(struct ps_loader *loader, const struct entry *entry)
{
    struct ps_loader_module *known = find(loader, entry->base, 1);
    if (!known || known->entry.base != entry->base || known->entry.size != entry->size ||
        known->entry.stamp != entry->stamp)
        return NULL;
    const wchar_t *path = known->is_permanent ? known->path : read_path(loader, entry);
    return path && wcscmp(path, known->path) == 0 ? known : NULL;
}

static struct ps_loader_module *insert(struct ps_loader *loader, const struct entry *entry)
{
    for (struct ps_loader_module *old; (old = find(loader, entry->base, entry->size));) {
        free(old->path);
        memmove(old, old + 1, (size_t)(loader->modules + --loader->count - old) * sizeof *old);
    }
    const size_t at = PS_RANK(loader->modules, loader->count, entry.base, entry->base);
    loader->modules = ps_grow(loader->modules, &loader->capacity, loader->count + 1, sizeof *loader->modules);
    struct ps_loader_module *loaded = &loader->modules[at];
    memmove(loaded + 1, loaded, (loader->count++ - at) * sizeof *loaded);
    *loaded = (struct ps_loader_module){.entry = *entry, .is_listed = true};
    return loaded;
}

static bool add_module(struct ps_loader *loader, const struct entry *entry, struct ps_recording *recording,
                       struct ps_error *error)
{
    const wchar_t *wide = entry->base && entry->size ? read_path(loader, entry) : NULL;
    if (!wide)
        return true;
    struct ps_loader_module *loaded = insert(loader, entry);
    loaded->path = wcscpy(ps_alloc(wcslen(wide) + 1, sizeof *wide), wide);
    find_code(loader, loaded);

    char *path = ps_win32_host_path(wide);
    const struct ps_module module = {.base = entry->base,
                                     .size = entry->size,
                                     .name = ps_text_basename(ps_text_of(path)).bytes,
                                     .path = path};
    loaded->is_permanent =
        entry->previous == loader->head || ps_text_is_nocase(ps_text_of(module.name), "ntdll.dll");
    ps_waits_learn(&loader->waits, &module);
    const bool ok = ps_recording_module(recording, &module, true, error);
    free(path);
    return ok;
}

static void send_code(const struct ps_loader *loader, struct ps_recording *recording)
{
    struct ps_code_range *ranges = ps_alloc(loader->count * PS_MAX_SEGMENTS, sizeof *ranges);
    size_t count = 0;
    for (size_t i = 0; i < loader->count; i++)
        for (size_t k = 0; loader->modules[i].is_listed && k < loader->modules[i].code_count; k++)
            ranges[count++] = loader->modules[i].code[k];
    ps_recording_set_code(recording, ranges, count);
    free(ranges);
}

// The list may change under us, so a walk that does not come back to the head is done again at the next tick.
static bool walk(struct ps_loader *loader, struct ps_recording *recording, struct ps_error *error)
{
    for (size_t i = 0; i < loader->count; i++)
        loader->modules[i].is_listed = false;
    struct entry entry = {0};
    bool has_entry = read_end(loader, FIRST, &entry);
    for (size_t steps = 0; has_entry && steps < PS_MAX_MODULES; steps++) {
        struct ps_loader_module *known = find_known(loader, &entry);
        if (known) {
            known->entry = entry;
            known->is_listed = true;
        } else if (!add_module(loader, &entry, recording, error)) {
            return false;
        }
        loader->last_base = entry.base;
        has_entry = read_entry(loader, entry.next, &entry);
    }
    loader->walked_us = entry.next == loader->head ? ps_clock_us() : 0;
    send_code(loader, recording);
    return true;
}

bool ps_loader_has_same_end(struct ps_loader *loader)
{
    struct entry last;
    return read_end(loader, LAST, &last) && last.base == loader->last_base && find_known(loader, &last);
}

bool ps_loader_refresh(struct ps_loader *loader, struct ps_recording *recording, struct ps_error *error)
{
    if (loader->walked_us && ps_clock_us() - loader->walked_us < WALK_US && ps_loader_has_same_end(loader))
        return true;
    return walk(loader, recording, error);
}

// An entry that has been freed may still look the same, but its neighbour no longer points to it.
static bool is_still_loaded(struct ps_loader *loader, struct ps_loader_module *module)
{
    struct entry entry;
    uintptr_t link = 0;
    module->is_confirmed =
        module->is_confirmed || module->is_permanent ||
        (read_entry(loader, module->entry.link, &entry) && find_known(loader, &entry) == module &&
         ps_win32_read(loader->process, entry.previous, &link, sizeof link) && link == entry.link);
    return module->is_confirmed;
}

bool ps_loader_confirms(struct ps_loader *loader, const struct ps_thread_state *state, bool has_same_end)
{
    for (size_t i = 0; i < loader->count; i++)
        loader->modules[i].is_confirmed = false;
    struct ps_loader_module *module = find(loader, state->ip, 1);
    // The stream has no note for a module that leaves, so other code in its place would get its name.
    if (module && !module->is_listed)
        return false;
    bool is_same = has_same_end && loader->walked_us && (!module || is_still_loaded(loader, module));
    for (size_t offset = 0; is_same && offset < state->stack.bytes.length; offset += sizeof(void *)) {
        module = find(loader, ps_stack_word(state->stack.bytes, offset, 8 * sizeof(void *)), 1);
        is_same = !module || !module->is_listed || is_still_loaded(loader, module);
    }
    if (!is_same)
        loader->walked_us = 0;
    return is_same;
}
