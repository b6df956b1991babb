// Finding what points where in a whole image, from its bytes alone. Nothing is decoded, so a few of the
// references are accidents.
#include "describer.h"

#include "profstream/base/alloc.h"
#include "profstream/base/radix.h"
#include "profstream/base/rank.h"

#include <elf.h>

enum {
    MOST_REFERENCES = 1 << 22,
    LARGEST_SYSTEM_LIBRARY = 8 << 20,
    CHUNK_BYTES = 3 << 14, // a multiple of the size of every word and relocation
    LEAD_BYTES = 8,        // before an operand, which tell what instruction it belongs to
    OPCODE_LEA = 0x8d,
    OPCODE_JUMP = 0xe9,
    OPCODE_BREAKPOINT = 0xcc,
};

typedef void scan_chunk(struct ps_describer *describer, uint32_t rva, struct ps_cursor bytes);

static void add(struct ps_references *references, uint32_t place, uint32_t target)
{
    if (!target || references->count == MOST_REFERENCES)
        return;
    references->by_place = ps_grow(references->by_place, &references->capacity, references->count + 1,
                                   sizeof(struct ps_reference));
    references->by_place[references->count++] = (struct ps_reference){place, target};
}

static uint32_t u32_at(const uint8_t *bytes)
{
    return ps_cursor_u32(&(struct ps_cursor){.bytes = bytes, .size = 4});
}

// Each chunk runs `overlap` bytes into the next.
static void scan_section(struct ps_describer *describer, const struct ps_section *section, size_t overlap,
                         scan_chunk *scan)
{
    struct ps_buffer scratch = {0};
    for (uint64_t va = section->va; va - section->va < section->size; va += CHUNK_BYTES)
        scan(describer, (uint32_t)(va - describer->image->base),
             ps_image_read(describer->image, va, CHUNK_BYTES + overlap, &scratch));
    ps_buffer_free(&scratch);
}

static void scan_words(struct ps_describer *describer, uint32_t rva, struct ps_cursor bytes)
{
    const uint64_t base = describer->image->base, size = describer->image->size;
    while (ps_cursor_left(&bytes) >= describer->word) {
        const uint32_t place = rva + (uint32_t)bytes.at;
        const uint64_t target = ps_cursor_word(&bytes, describer->image->bits) - base;
        if (target < size && target >= PS_BLOCK_BYTES)
            add(&describer->pointers, place, (uint32_t)target);
    }
}

static const struct ps_section *section_named(const struct ps_image *image, const char *name)
{
    for (size_t i = 0; i < image->section_count; i++)
        if (strcmp(image->sections[i].name, name) == 0)
            return &image->sections[i];
    return NULL;
}

// Returns where the image itself defines a dynamic symbol, or 0.
static uint64_t symbol_value(struct ps_describer *describer, const struct ps_section *symbols, uint64_t index)
{
    const bool is_64 = describer->image->bits == 64;
    const uint64_t offset = is_64 ? index * sizeof(Elf64_Sym) + offsetof(Elf64_Sym, st_value)
                                  : index * sizeof(Elf32_Sym) + offsetof(Elf32_Sym, st_value);
    if (!symbols || offset >= symbols->size)
        return 0;
    struct ps_cursor value = ps_peek(describer, ps_rva_of(describer, symbols->va + offset));
    return ps_cursor_word(&value, describer->image->bits);
}

// x86-64 keeps the addend in the relocation, and x86 at its place. They number these two types alike.
static void scan_relocations(struct ps_describer *describer, uint32_t rva, struct ps_cursor bytes)
{
    (void)rva;
    const uint32_t bits = describer->image->bits;
    const struct ps_section *symbols = section_named(describer->image, ".dynsym");
    while (ps_cursor_left(&bytes) > 0) {
        const uint32_t place = ps_rva_of(describer, ps_cursor_word(&bytes, bits));
        const uint64_t info = ps_cursor_word(&bytes, bits);
        struct ps_cursor stored = bits == 64 ? bytes : ps_peek(describer, place);
        const uint64_t addend = ps_cursor_word(&stored, bits);
        ps_cursor_take(&bytes, bits == 64 ? sizeof addend : 0);
        if ((uint8_t)info == R_X86_64_RELATIVE) {
            add(&describer->pointers, place, ps_rva_of(describer, addend));
        } else if ((uint8_t)info == R_X86_64_64) {
            const uint64_t value = symbol_value(describer, symbols, info >> (bits == 64 ? 32 : 8));
            add(&describer->pointers, place, value ? ps_rva_of(describer, value + addend) : PS_OTHER_MODULE);
        }
    }
}

// Finds each `lea` that counts from the next instruction or, in 32-bit code, from the GOT.
static void scan_relative_operands(struct ps_describer *describer, uint32_t rva, struct ps_cursor bytes)
{
    enum { LENGTH = 6 };
    const struct ps_image *image = describer->image;
    const size_t count = bytes.size < LENGTH ? 0 : PS_MIN(bytes.size - LENGTH + 1, CHUNK_BYTES);
    for (size_t at = 0; at < count; at++) {
        const uint8_t *code = memchr(bytes.bytes + at, OPCODE_LEA, count - at);
        if (!code)
            break;
        at = (size_t)(code - bytes.bytes);
        const uint32_t place = rva + (uint32_t)at + 2, distance = u32_at(code + 2);
        if (image->bits == 64 && (code[1] & 0xc7) == 0x05)
            add(&describer->mentions, place, ps_rva_of(describer, image->base + (place + 4 + distance)));
        else if (image->bits == 32 && code[1] >> 6 == 2 && (code[1] & 7) != 4 && (int32_t)distance < 0)
            add(&describer->mentions, place, ps_rva_of(describer, (uint32_t)(image->got + distance)));
    }
}

// Says whether a push, a move to a register or a move to memory can have its immediate here.
static bool may_be_immediate(const uint8_t *operand)
{
    return operand[-1] == 0x68 || (operand[-1] & 0xf8) == 0xb8 || (operand[-2] == OPCODE_LEA) ||
           memchr(operand - 7, 0xc7, 6);
}

static void scan_absolute_operands(struct ps_describer *describer, uint32_t rva, struct ps_cursor bytes)
{
    const uint32_t base = (uint32_t)describer->image->base, size = (uint32_t)describer->image->size;
    for (size_t at = LEAD_BYTES; at + 4 <= bytes.size; at++) {
        const uint32_t target = u32_at(bytes.bytes + at) - base;
        if (target < size && may_be_immediate(bytes.bytes + at))
            add(&describer->mentions, rva + (uint32_t)at, target);
    }
}

// Microsoft's linker puts them at the start of the code, after a few breakpoints.
static void read_thunks(struct ps_describer *describer, uint32_t rva)
{
    enum { MOST_PADDING = 16, FEWEST_THUNKS = 8 };
    const size_t before = describer->thunks.count;
    struct ps_cursor code = ps_peek(describer, rva);
    while (code.at < MOST_PADDING && ps_cursor_u8(&code) == OPCODE_BREAKPOINT)
        rva++;
    for (; code = ps_peek(describer, rva), ps_cursor_u8(&code) == OPCODE_JUMP; rva += PS_X86_LONG_JUMP)
        add(&describer->thunks, rva, rva + PS_X86_LONG_JUMP + ps_cursor_u32(&code));
    if (describer->thunks.count - before < FEWEST_THUNKS)
        describer->thunks.count = before;
}

static void scan_code(struct ps_describer *describer, const struct ps_section *section)
{
    const struct ps_image *image = describer->image;
    if (image->bits == 64 || image->got)
        scan_section(describer, section, LEAD_BYTES, scan_relative_operands);
    if (!image->is_position_independent && image->base <= UINT32_MAX)
        scan_section(describer, section, LEAD_BYTES + 3, scan_absolute_operands);
    if (image->format == PS_IMAGE_PE)
        read_thunks(describer, ps_rva_of(describer, section->va));
}

static bool place_key(const void *reference, size_t index, uint64_t *part)
{
    (void)index;
    *part = ((const struct ps_reference *)reference)->place;
    return false;
}

static bool target_key(const void *reference, size_t index, uint64_t *part)
{
    (void)index;
    *part = ((const struct ps_reference *)reference)->target;
    return false;
}

// Of several references at one place, the first that was added holds.
static void sort_by_place(struct ps_references *references)
{
    struct ps_reference *items = references->by_place;
    size_t sorted = 1, kept = 0;
    while (sorted < references->count && items[sorted - 1].place <= items[sorted].place)
        sorted++;
    if (sorted < references->count)
        ps_radix_sort(items, references->count, sizeof *items, place_key);
    for (size_t i = 0; i < references->count; i++)
        if (kept == 0 || items[i].place != items[kept - 1].place)
            items[kept++] = items[i];
    references->count = kept;
}

static uint32_t target_at(const struct ps_references *references, uint32_t place)
{
    const size_t rank = PS_RANK(references->by_place, references->count, place, place);
    return rank && references->by_place[rank - 1].place == place ? references->by_place[rank - 1].target : 0;
}

// A reference to a thunk becomes one to its function.
static void finish(struct ps_references *references, const struct ps_references *thunks)
{
    sort_by_place(references);
    references->by_target = ps_alloc(references->count + 1, sizeof *references->by_target);
    for (size_t i = 0; i < references->count; i++) {
        const uint32_t function = target_at(thunks, references->by_place[i].target);
        if (function)
            references->by_place[i].target = function;
        references->by_target[i] = references->by_place[i];
    }
    ps_radix_sort(references->by_target, references->count, sizeof *references->by_target, target_key);
}

// Graphics drivers and their compilers would take longer than all the rest of a game.
static bool is_large_system_library(const struct ps_image *image)
{
    const struct ps_text path = ps_text_of(image->path);
    return image->is_library && image->size > LARGEST_SYSTEM_LIBRARY &&
           (ps_text_starts(path, "/lib") || ps_text_find(path, "/usr/lib") ||
            ps_text_find(path, "/lib/wine/"));
}

void ps_references_read(struct ps_describer *describer)
{
    const struct ps_image *image = describer->image;
    if (is_large_system_library(image))
        return;
    const struct ps_section *relocations = section_named(image, image->bits == 64 ? ".rela.dyn" : ".rel.dyn");
    if (relocations)
        scan_section(describer, relocations, 0, scan_relocations);
    const bool has_all = relocations && image->is_position_independent && !section_named(image, ".relr.dyn");
    for (const struct ps_section *section = image->sections; section < image->sections + image->section_count;
         section++) {
        if (section->is_code)
            scan_code(describer, section);
        else if (!section->is_metadata && !has_all)
            scan_section(describer, section, 0, scan_words);
    }
    // A part of the references would make what is shared look unique.
    describer->is_indexed =
        describer->pointers.count < MOST_REFERENCES && describer->mentions.count < MOST_REFERENCES;
    if (!describer->is_indexed)
        describer->pointers.count = describer->mentions.count = 0;
    finish(&describer->pointers, &describer->thunks);
    finish(&describer->mentions, &describer->thunks);
}

void ps_references_free(struct ps_references *references)
{
    free(references->by_place);
    free(references->by_target);
}

const struct ps_reference *ps_references_to(const struct ps_references *references, uint32_t target,
                                            size_t *count)
{
    const size_t first = target ? PS_RANK(references->by_target, references->count, target, target - 1) : 0;
    *count = PS_RANK(references->by_target, references->count, target, target) - first;
    return *count ? &references->by_target[first] : NULL;
}

uint32_t ps_pointer_at(const struct ps_describer *describer, uint32_t place)
{
    return target_at(&describer->pointers, place);
}

bool ps_is_referred_to(const struct ps_describer *describer, uint32_t rva)
{
    size_t count;
    return ps_references_to(&describer->mentions, rva, &count) ||
           ps_references_to(&describer->pointers, rva, &count);
}
