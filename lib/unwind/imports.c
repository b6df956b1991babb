// What is known of the system's modules and functions.
#include "profstream/unwind/imports.h"

#include "profstream/base/alloc.h"
#include "profstream/base/buffer.h"
#include "profstream/base/map.h"
#include "weights.h"

// An IP in no module is on the far side of a system call, as in Wine's Unix half.
enum layer { LAYER_UNKNOWN, LAYER_NTDLL, LAYER_KERNELBASE, LAYER_KERNEL32, LAYER_RUNTIME, LAYER_OTHER };

static const struct {
    const char *prefix;
    enum layer layer;
} layers[] = {
    {"ntdll", LAYER_NTDLL},           {"wow64", LAYER_NTDLL},
    {"kernelbase", LAYER_KERNELBASE}, {"kernel32", LAYER_KERNEL32},
    {"msvcr", LAYER_RUNTIME},         {"ucrtbase", LAYER_RUNTIME},
    {"vcruntime", LAYER_RUNTIME},     {"api-ms-win-crt", LAYER_RUNTIME},
};

// The C library's functions that only compute.
static const char computing[] =
    " memchr memcmp memcpy memmove memset strcat strchr strcmp strcpy strcspn strlen strncat strncmp strncpy "
    "strnlen"
    " strpbrk strrchr strspn strstr wcscmp wcscpy wcslen abs labs acos asin atan atan2 ceil cos cosh exp "
    "fabs floor"
    " fmod frexp ldexp log log10 modf pow sin sinh sqrt tan tanh _setjmp _setjmp3 ";

// The starts of the names of functions that run a callback, and spend much of their time in it.
static const char *const calling_back[] = {
    "qsort",
    "bsearch",
    "_lfind",
    "lfind",
    "tsearch",
    "tfind",
    "twalk",
    "ftw",
    "nftw",
    "_initterm",

    "pthread_once",
    "dl_iterate_phdr",
    "Enum",
    "DirectDrawEnum",
    "DirectSoundEnum",
    "DispatchMessage",
    "CallWindowProc",
    "SendMessage",
    "DialogBox",
    "CreateWindow",
    "UpdateWindow",
    "InitOnceExecuteOnce",
    "glutMainLoop",
};

static bool only_computes(struct ps_text name)
{
    char *word = ps_format(" %.*s ", PS_QUOTE(name));
    const bool found = strstr(computing, word) != NULL;
    free(word);
    return found;
}

static bool calls_back(struct ps_text name)
{
    for (size_t i = 0; i < PS_COUNT(calling_back); i++)
        if (ps_text_starts(name, calling_back[i]))
            return true;
    return false;
}

struct ps_foreign ps_foreign_of(struct ps_text module, struct ps_text name)
{
    struct ps_buffer lower = {0};
    ps_buffer_add_lower(&lower, module);
    struct ps_foreign foreign = {module.length ? ps_hash(ps_buffer_text(&lower)) : 0,
                                 name.length ? ps_hash(name) : 0, module.length ? LAYER_OTHER : LAYER_UNKNOWN,
                                 calls_back(name), name.length && only_computes(name)};
    for (size_t i = 0; i < PS_COUNT(layers); i++)
        if (ps_text_starts(ps_buffer_text(&lower), layers[i].prefix))
            foreign.layer = (uint8_t)layers[i].layer;
    ps_buffer_free(&lower);
    return foreign;
}

int32_t ps_foreign_weight(const struct ps_foreign *import, const struct ps_foreign *leaf)
{
    if (import->name && import->name == leaf->name)
        return PS_WEIGHT_IMPORT_NAMED;
    // ELF does not say which module an import is of.
    if (!import->module)
        return PS_WEIGHT_IMPORT;
    if (import->module == leaf->module || (import->layer == LAYER_RUNTIME && leaf->layer == LAYER_RUNTIME))
        return PS_WEIGHT_IMPORT;
    return import->stays_home || leaf->layer > import->layer ? PS_WEIGHT_IMPORT_ELSEWHERE : PS_WEIGHT_IMPORT;
}
