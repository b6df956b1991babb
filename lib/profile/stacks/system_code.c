// Telling the program's code from the system's, and trimming stacks to the former.
//
// A trimmed stack loses the start-up code at its root. Of each later run of the system's functions it keeps
// the first that has a name, which is the API that was called:
//
//     ntdll!call_thread_func; kernel32!BaseThreadInitThunk; mainCRTStartup; main; Load; kernel32!Sleep;
//     ntdll!NtDelayExecution
//
// becomes `main; Load; kernel32!Sleep`. Where that would hide what the run is for, as with a stripped
// graphics driver that ends in pthread_cond_wait, or a draw call that compiles a shader, it keeps the
// function that shows it.
#include "profstream/profile/stacks/system_code.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/stream/label.h"

struct ps_system_code {
    struct ps_map *modules; // by a name in lower case, to whether its path makes it the system's
    bool has_program;       // the present capture has had its first `#image`
    char *package;          // the first word of the program's name, if the program lies under /usr
    struct ps_map *purposes;
    struct known {
        uint8_t kind, purpose; // each plus one, or 0 until it is asked for
    } * kinds;                 // by label
    size_t kind_count, kind_capacity;
};

struct ps_system_code *ps_system_code_create(void)
{
    struct ps_system_code *system = ps_alloc(1, sizeof *system);
    system->modules = ps_map_create(sizeof(bool));
    system->purposes = ps_purposes_create();
    return system;
}

void ps_system_code_destroy(struct ps_system_code *system)
{
    if (!system)
        return;
    ps_map_destroy(system->modules);
    ps_map_destroy(system->purposes);
    free(system->package);
    free(system->kinds);
    free(system);
}

// Says whether `text` is one of the words in `list`. A word that ends in `*` is a prefix.
static bool is_listed(struct ps_text text, const char *list)
{
    for (struct ps_text rest = ps_text_of(list); rest.length > 0;) {
        struct ps_text word = ps_text_word(&rest), start = text;
        if (ps_text_ends(word, "*")) {
            word.length--;
            start.length = PS_MIN(text.length, word.length);
        }
        if (ps_text_equal(start, word))
            return true;
    }
    return false;
}

// The folder must be named whole: /lib and /lib64 are the system's, and /library is not.
static bool is_in_library_folder(struct ps_text path)
{
    ps_text_skip(&path, "/usr");
    return is_listed(path, "/lib/* /lib32/* /lib64/* /libx32/* /libexec/*");
}

static bool is_system_path(const struct ps_system_code *system, const char *path)
{
    static const char *const windows[] = {"/windows/system32/", "/windows/syswow64/", "/windows/winsxs/",
                                          "/wine/i386-", "/wine/x86_64-"};
    struct ps_buffer buffer = {0};
    ps_buffer_add_lower(&buffer, ps_text_of(path));
    for (size_t i = 0; i < buffer.length; i++)
        if (buffer.bytes[i] == '\\')
            buffer.bytes[i] = '/';
    const struct ps_text plain = ps_buffer_text(&buffer);
    // An installed program's own libraries lie among the system's, as libsqlite3 does for sqlite3.
    const bool is_own =
        ps_text_find(plain, "/games/") || (system->package && ps_text_find(plain, system->package));
    bool is_system = !is_own && is_in_library_folder(plain);
    for (size_t i = 0; i < PS_COUNT(windows); i++)
        is_system |= ps_text_find(plain, windows[i]) != NULL;
    ps_buffer_free(&buffer);
    return is_system;
}

static void note_program(struct ps_system_code *system, struct ps_text path)
{
    enum { SHORTEST_WORD = 3 };
    struct ps_buffer word = {0};
    ps_buffer_add_lower(&word, ps_text_basename(path));
    word.length = strspn(ps_buffer_string(&word), "abcdefghijklmnopqrstuvwxyz");
    free(system->package);
    system->package = NULL;
    if (ps_text_starts(path, "/usr/") && word.length >= SHORTEST_WORD)
        system->package = ps_text_copy(ps_buffer_text(&word));
    system->has_program = true;
    ps_buffer_free(&word);
}

void ps_system_code_forget_labels(struct ps_system_code *system)
{
    system->kind_count = 0;
}

void ps_system_code_note(struct ps_system_code *system, const struct ps_note *note)
{
    if (note->kind == PS_NOTE_START)
        system->has_program = false;
    if (note->kind != PS_NOTE_MODULE && note->kind != PS_NOTE_IMAGE)
        return;
    char *name = ps_note_string(note, note->kind == PS_NOTE_MODULE ? "name" : "module");
    char *path = ps_note_string(note, "path");
    if (note->kind == PS_NOTE_IMAGE && !system->has_program)
        note_program(system, ps_text_of(path));
    struct ps_buffer key = {0};
    ps_buffer_add_lower(&key, ps_text_of(name));
    // An image may have been found in a folder of copies, which says nothing of where the module came from.
    const bool is_copy = note->kind == PS_NOTE_IMAGE && !is_in_library_folder(ps_text_of(path));
    const bool is_system = is_system_path(system, path);
    if (name && (is_system || !is_copy) && ps_map_count(system->modules) < PS_MAX_MODULES)
        *(bool *)ps_map_at(system->modules, ps_buffer_text(&key)) = is_system;
    ps_system_code_forget_labels(system);
    ps_buffer_free(&key);
    free(name);
    free(path);
}

static bool is_system_module(const struct ps_system_code *system, struct ps_text module)
{
    // These count wherever they lie, since a capture may have no paths and a game may bring its runtime.
    static const char known[] =
        "ntdll.* kernel32.dll kernelbase.dll user32.dll win32u.* gdi32.dll advapi32.dll sechost.dll "
        "rpcrt4.dll ole32.dll combase.dll ws2_32.* winmm.dll wow64* ucrtbase* msvcr* msvcp* vcruntime* "
        "libwinpthread-* libgcc_s* libstdc++* libc++.* libc++abi.* libc.so* libc-2.* libm.so* libm-2.* "
        "libpthread.* libpthread-* libdl.so* librt.so* ld-linux* ld-musl* linux-vdso* linux-gate* [vdso] "
        "vdso";
    struct ps_buffer name = {0};
    ps_buffer_add_lower(&name, module);
    const bool *by_path = ps_map_get(system->modules, ps_buffer_text(&name));
    const bool is_system = (by_path && *by_path) || is_listed(ps_buffer_text(&name), known);
    ps_buffer_free(&name);
    return is_system;
}

enum ps_code_kind ps_code_kind_of(const struct ps_system_code *system, struct ps_text label)
{
    static const char start_up[] =
        "_start __libc_start_main* __libc_start_call_main mainCRTStartup wmainCRTStartup WinMainCRTStartup* "
        "wWinMainCRTStartup* _mainCRTStartup _WinMainCRTStartup* __tmainCRTStartup ___tmainCRTStartup "
        "__scrt_common_main* invoke_main";
    const struct ps_label parts = ps_label_parse(label);
    if (is_listed(parts.name, start_up))
        return PS_CODE_START_UP;
    if (parts.module.length > 0 ? !is_system_module(system, parts.module) : !parts.outside)
        return PS_CODE_OWN;
    return ps_label_is_unnamed(&parts) ? PS_CODE_SYSTEM_UNNAMED : PS_CODE_SYSTEM;
}

static struct known *known_of(struct ps_system_code *system, uint32_t label)
{
    if (label >= system->kind_count)
        system->kinds = ps_extend(system->kinds, &system->kind_count, &system->kind_capacity,
                                  (size_t)label + 1, sizeof *system->kinds);
    return &system->kinds[label];
}

enum ps_code_kind ps_code_kind_at(struct ps_system_code *system, const struct ps_label_table *labels,
                                  uint32_t label)
{
    struct known *known = known_of(system, label);
    if (!known->kind)
        known->kind = (uint8_t)(ps_code_kind_of(system, ps_label_table_text(labels, label)) + 1);
    return (enum ps_code_kind)(known->kind - 1);
}

enum ps_purpose ps_purpose_at(struct ps_system_code *system, const struct ps_label_table *labels,
                              uint32_t label)
{
    struct known *known = known_of(system, label);
    if (!known->purpose)
        known->purpose =
            (uint8_t)(ps_purpose_of_label(system->purposes, ps_label_table_text(labels, label)) + 1);
    return (enum ps_purpose)(known->purpose - 1);
}

enum ps_purpose ps_thread_purpose(const struct ps_system_code *system, const char *name)
{
    return ps_purpose_of_thread(system->purposes, ps_text_of(name));
}

// Of a run of the system's functions, the first with the highest rank stays.
static int rank_of(struct ps_system_code *system, const struct ps_label_table *labels, uint32_t label)
{
    const enum ps_purpose purpose = ps_purpose_at(system, labels, label);
    if (purpose >= PS_PURPOSE_SHADERS)
        return (int)purpose;
    return purpose == PS_PURPOSE_GRAPHICS || ps_code_kind_at(system, labels, label) != PS_CODE_SYSTEM_UNNAMED;
}

// Generated code counts as the program's, as a script's does. Returns the depth without the code that a
// graphics driver generated for a shader.
static size_t depth_without_shaders(struct ps_system_code *system, const struct ps_label_table *labels,
                                    const uint32_t *frames, size_t depth)
{
    for (size_t i = 1; i < depth; i++)
        if (ps_text_find(ps_label_table_text(labels, frames[i]), PS_GENERATED_MODULE "!") &&
            ps_purpose_at(system, labels, frames[i - 1]) == PS_PURPOSE_GRAPHICS)
            return i;
    return depth;
}

size_t ps_stack_trim(struct ps_system_code *system, const struct ps_label_table *labels,
                     const uint32_t *frames, size_t depth, uint32_t *kept)
{
    size_t count = 0;
    bool is_after_own = false;
    depth = depth_without_shaders(system, labels, frames, depth);
    for (uint32_t i = 0; i < depth; i++) {
        const enum ps_code_kind kind = ps_code_kind_at(system, labels, frames[i]);
        if (kind == PS_CODE_START_UP && count <= 1) {
            // What called the start-up code is the entry point, which has no name in a stripped program.
            count = 0;
        } else if (kind == PS_CODE_OWN || is_after_own) {
            kept[count++] = i;
        } else if (count > 0 &&
                   rank_of(system, labels, frames[i]) > rank_of(system, labels, frames[kept[count - 1]])) {
            kept[count - 1] = i;
        }
        is_after_own = kind == PS_CODE_OWN;
    }
    if (count > 0 || depth == 0)
        return count;
    // Of a thread that is all the system's, the innermost function of the highest rank says most.
    kept[0] = (uint32_t)depth - 1;
    for (uint32_t i = (uint32_t)depth - 1; i-- > 0;)
        if (ps_code_kind_at(system, labels, frames[i]) != PS_CODE_START_UP &&
            rank_of(system, labels, frames[i]) > rank_of(system, labels, frames[kept[0]]))
            kept[0] = i;
    return 1;
}
