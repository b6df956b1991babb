// The notable functions of other modules that a function calls.
#include "describer.h"

#include "profstream/base/alloc.h"

#include <ctype.h>

enum { MOST_NAMES = 2, LONGEST_NAME = 40 };

// Code of any kind calls these, and the compiler's own helpers, whose names start with no letter.
static bool is_notable(const char *name)
{
    static const char *const prefixes[] = {
        "mem",         "str",           "wcs",           "malloc",        "calloc",
        "realloc",     "free",          "abort",         "putc",          "puts",
        "printf",      "fprintf",       "snprintf",      "terminate",     "Heap",
        "Interlocked", "Tls",           "Fls",           "GetLastError",  "SetLastError",
        "RtlUnwind",   "EnterCritical", "LeaveCritical", "pthread_mutex", "pthread_getspecific",
        "SDL_mem",     "SDL_str",       "SDL_malloc",    "SDL_free"};
    if (!name || !isalpha((uint8_t)name[0]) || strlen(name) > LONGEST_NAME)
        return false;
    for (size_t i = 0; i < PS_COUNT(prefixes); i++)
        if (ps_text_starts(ps_text_of(name), prefixes[i]))
            return false;
    while (isalnum((uint8_t)*name) || *name == '_')
        name++;
    return !*name;
}

// 32-bit code may load an import into a register to call it, or find it from the GOT.
static const struct ps_import *import_read_by(const struct ps_image *image,
                                              const struct ps_instruction *instruction)
{
    const struct ps_operand *source = &instruction->source;
    if (source->kind != PS_OPERAND_MEMORY || source->index != PS_X86_NO_REGISTER)
        return NULL;
    if (instruction->operation == PS_OP_MOVE && (image->format != PS_IMAGE_PE || image->bits != 32))
        return NULL;
    return source->base == PS_X86_NO_REGISTER ? ps_image_import_at(image, source->value) : NULL;
}

static const struct ps_import *import_behind_stub(struct ps_describer *describer, uint32_t stub)
{
    enum { ENDBR_BYTES = 4, GOT_REGISTER = 3 };
    struct ps_instruction jump;
    if (!ps_peek_instruction(describer, stub, &jump) ||
        (jump.operation != PS_OP_JUMP && jump.length == ENDBR_BYTES &&
         !ps_peek_instruction(describer, stub + ENDBR_BYTES, &jump)) ||
        jump.operation != PS_OP_JUMP)
        return NULL;
    if (jump.source.kind == PS_OPERAND_MEMORY && jump.source.base == GOT_REGISTER && describer->image->got)
        return ps_image_import_at(describer->image, describer->image->got + jump.source.value);
    return import_read_by(describer->image, &jump);
}

static const struct ps_import *import_called_by(struct ps_describer *describer,
                                                const struct ps_instruction *instruction)
{
    const bool leaves = instruction->operation == PS_OP_CALL || instruction->operation == PS_OP_JUMP;
    if (leaves && instruction->source.kind == PS_OPERAND_IMMEDIATE)
        return import_behind_stub(describer, ps_rva_of(describer, instruction->source.value));
    return leaves || instruction->operation == PS_OP_MOVE ? import_read_by(describer->image, instruction)
                                                          : NULL;
}

bool ps_describe_imports(struct ps_describer *describer, uint32_t start, uint32_t end, struct ps_buffer *text)
{
    const struct ps_import *last = NULL;
    struct ps_instruction instruction;
    for (uint32_t at = start, count = 0;
         at < end && count < MOST_NAMES && ps_peek_instruction(describer, at, &instruction);
         at += instruction.length) {
        const struct ps_import *import = import_called_by(describer, &instruction);
        if (!import || import == last || !is_notable(import->name))
            continue;
        ps_buffer_format(text, count++ ? ", %s" : "calls %s", import->name);
        last = import;
    }
    return last;
}
