// An ELF file while libelf has it open.
#ifndef PROFSTREAM_IMAGE_ELF_FILE_H
#define PROFSTREAM_IMAGE_ELF_FILE_H

#include "format.h"

#include <gelf.h>

struct ps_elf {
    struct ps_image *image;
    Elf *handle;
    Elf_Data *dynamic; // or NULL
};

// Close it even on failure.
bool ps_elf_open(struct ps_elf *elf, struct ps_image *image);
void ps_elf_close(struct ps_elf *elf);

// Returns false past the last segment.
bool ps_elf_segment_at(const struct ps_elf *elf, int index, GElf_Phdr *segment);

// These find the first of a type, or return false or NULL.
bool ps_elf_segment(const struct ps_elf *elf, uint32_t type, GElf_Phdr *segment);
Elf_Scn *ps_elf_section(const struct ps_elf *elf, uint32_t type, GElf_Shdr *section);
bool ps_elf_find_tag(const struct ps_elf *elf, int64_t tag, GElf_Dyn *entry);

// Returns the value of a tag in the dynamic segment, or 0.
uint64_t ps_elf_tag(const struct ps_elf *elf, int64_t tag);

// Returns the address of the image's section of that name, or 0.
uint64_t ps_elf_address_of(const struct ps_elf *elf, const char *name);

// These need the sections sealed.
void ps_elf_read_imports(const struct ps_elf *elf);
void ps_elf_read_symtab(const struct ps_elf *elf);

#endif
