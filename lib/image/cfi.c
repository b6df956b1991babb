// Turning libdw's rows into frame rules. libdw reads only ELF, and MinGW puts .eh_frame in PE files too, so
// each record is handed to it wrapped in the smallest ELF file that it accepts.
#include "cfi.h"

#include "profstream/base/alloc.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

struct ps_cfi {
    struct ps_buffer file;
    Elf *elf;
    Dwarf_CFI *table;
    int64_t word_bytes;
    Dwarf_Word sp_number, fp_number; // as DWARF counts registers
};

static void put(struct ps_buffer *file, uint64_t value, size_t width)
{
    char bytes[sizeof value];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)(value >> 8 * i);
    ps_buffer_add(file, (struct ps_text){bytes, width});
}

// The two classes of ELF order the members of these headers alike. `word` is the width of an address.
static void put_file_header(struct ps_buffer *file, size_t word, uint16_t section_count)
{
    const bool is_64 = word == 8;
    const size_t size = is_64 ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
    ps_buffer_add_string(file, ELFMAG);
    put(file, is_64 ? ELFCLASS64 : ELFCLASS32, 1);
    put(file, ELFDATA2LSB, 1);
    put(file, EV_CURRENT, 2);
    put(file, 0, 8);
    put(file, ET_DYN, 2);
    put(file, is_64 ? EM_X86_64 : EM_386, 2);
    put(file, EV_CURRENT, 4);
    put(file, 0, word);    // the entry
    put(file, 0, word);    // no segments
    put(file, size, word); // the section headers follow this one
    put(file, 0, 4);
    put(file, size, 2);
    put(file, 0, 4);
    put(file, is_64 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr), 2);
    put(file, section_count, 2);
    put(file, section_count - 1U, 2); // the last one holds the names
}

static void put_section_header(struct ps_buffer *file, size_t word, Elf64_Shdr header)
{
    put(file, header.sh_name, 4);
    put(file, header.sh_type, 4);
    put(file, 0, word);
    put(file, header.sh_addr, word);
    put(file, header.sh_offset, word);
    put(file, header.sh_size, word);
    put(file, 0, 8);
    put(file, 1, word);
    put(file, 0, word);
}

static struct ps_buffer wrap(const struct ps_image *image, struct ps_text section, uint64_t va)
{
    static const char names[16] = "\0.eh_frame";
    const size_t word = image->bits / 8;
    const size_t names_at =
        word == 8 ? sizeof(Elf64_Ehdr) + 3 * sizeof(Elf64_Shdr) : sizeof(Elf32_Ehdr) + 3 * sizeof(Elf32_Shdr);
    struct ps_buffer file = {0};
    put_file_header(&file, word, 3);
    put_section_header(&file, word, (Elf64_Shdr){0});
    put_section_header(&file, word,
                       (Elf64_Shdr){1, SHT_PROGBITS, .sh_addr = va, .sh_offset = names_at + sizeof names,
                                    .sh_size = section.length});
    put_section_header(&file, word,
                       (Elf64_Shdr){0, SHT_STRTAB, .sh_offset = names_at, .sh_size = sizeof names});
    ps_buffer_add(&file, (struct ps_text){names, sizeof names});
    ps_buffer_add(&file, section);
    return file;
}

struct ps_cfi *ps_cfi_open(struct ps_eh_frame *frames, size_t record)
{
    const struct ps_image *image = frames->image;
    struct ps_buffer section = {0};
    uint64_t va = 0;
    if (!ps_eh_frame_extract(frames, record, &section, &va))
        return NULL;
    const bool is_64 = image->bits == 64;
    struct ps_cfi *cfi = ps_alloc(1, sizeof *cfi);
    *cfi = (struct ps_cfi){wrap(image, ps_buffer_text(&section), va), .word_bytes = image->bits / 8,
                           .sp_number = is_64 ? 7 : 4, .fp_number = is_64 ? 6 : 5};
    ps_buffer_free(&section);
    elf_version(EV_CURRENT);
    cfi->elf = elf_memory(cfi->file.bytes, cfi->file.length);
    cfi->table = dwarf_getcfi_elf(cfi->elf);
    if (cfi->table)
        return cfi;
    ps_cfi_close(cfi);
    return NULL;
}

void ps_cfi_close(struct ps_cfi *cfi)
{
    if (!cfi)
        return;
    dwarf_cfi_end(cfi->table);
    elf_end(cfi->elf);
    ps_buffer_free(&cfi->file);
    free(cfi);
}

enum place { ELSEWHERE, UNDEFINED, UNCHANGED, SAVED };

static bool is_sane(int64_t distance)
{
    return distance > -PS_MAX_FRAME_BYTES && distance < PS_MAX_FRAME_BYTES;
}

// Says where the caller's value of a register is. If it was saved, sets its distance above the canonical
// frame address, which is just above the return address.
static enum place place_of(Dwarf_Frame *row, int number, int64_t *distance)
{
    Dwarf_Op room[3], *operations = NULL;
    size_t count = 0;
    if (dwarf_frame_register(row, number, room, &operations, &count) != 0)
        return ELSEWHERE;
    if (count == 0)
        return operations ? UNDEFINED : UNCHANGED;
    if (count != 2 || operations[0].atom != DW_OP_call_frame_cfa || operations[1].atom != DW_OP_plus_uconst)
        return ELSEWHERE;
    *distance = (int64_t)operations[1].number;
    return is_sane(*distance) ? SAVED : ELSEWHERE;
}

static void find_callers_fp(const struct ps_cfi *cfi, Dwarf_Frame *row, struct ps_frame_rule *rule)
{
    int64_t distance = 0;
    const enum place place = place_of(row, (int)cfi->fp_number, &distance);
    rule->callers_fp_at = place == SAVED ? (int32_t)(distance + cfi->word_bytes) : 0;
    // GCC does not say when an epilogue has popped it.
    const bool is_popped = rule->has_height && rule->callers_fp_at < -(int64_t)rule->most;
    if (place == SAVED && !is_popped)
        rule->callers_fp = PS_FP_ON_STACK;
    else if (place == SAVED || place == UNCHANGED)
        rule->callers_fp = PS_FP_IN_REGISTER;
}

static struct ps_frame_rule rule_of(const struct ps_cfi *cfi, Dwarf_Frame *row)
{
    bool is_signal = false;
    int64_t distance = 0;
    const enum place place = place_of(row, dwarf_frame_info(row, NULL, NULL, &is_signal), &distance);
    if (is_signal)
        return (struct ps_frame_rule){.kind = PS_RULE_DISPATCHER};
    if (place == UNDEFINED)
        return (struct ps_frame_rule){.kind = PS_RULE_OUTERMOST};

    Dwarf_Op *address = NULL;
    size_t count = 0;
    if (place != SAVED || distance != -cfi->word_bytes || dwarf_frame_cfa(row, &address, &count) != 0 ||
        count != 1 || address->atom != DW_OP_bregx || !is_sane((int64_t)address->number2))
        return (struct ps_frame_rule){0};
    const int64_t above = (int64_t)address->number2 - cfi->word_bytes;
    struct ps_frame_rule rule = {PS_RULE_CALLER, .has_fp = address->number == cfi->fp_number,
                                 .above_fp = (int32_t)above};
    if (address->number == cfi->sp_number && above >= 0)
        ps_frame_rule_set_height(&rule, (uint32_t)above);
    find_callers_fp(cfi, row, &rule);
    return rule;
}

struct ps_frame_rule ps_cfi_rule(struct ps_cfi *cfi, uint64_t va)
{
    Dwarf_Frame *row = NULL;
    if (dwarf_cfi_addrframe(cfi->table, va, &row) != 0)
        return (struct ps_frame_rule){0};
    const struct ps_frame_rule rule = rule_of(cfi, row);
    free(row);
    return rule;
}
