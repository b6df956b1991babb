// Finding the segments, sections and dynamic tags of an ELF file.
#include "elf_file.h"

#include "profstream/base/alloc.h"

enum { MAX_SEGMENTS = 256 };

bool ps_elf_segment_at(const struct ps_elf *elf, int index, GElf_Phdr *segment)
{
    if (index >= MAX_SEGMENTS || !gelf_getphdr(elf->handle, index, segment))
        return false;
    if (elf->image->is_raw_dump)
        segment->p_offset = segment->p_vaddr - elf->image->file->raw_base;
    return true;
}

bool ps_elf_segment(const struct ps_elf *elf, uint32_t type, GElf_Phdr *segment)
{
    for (int i = 0; ps_elf_segment_at(elf, i, segment); i++)
        if (segment->p_type == type)
            return true;
    return false;
}

Elf_Scn *ps_elf_section(const struct ps_elf *elf, uint32_t type, GElf_Shdr *section)
{
    for (Elf_Scn *at = NULL;
         !elf->image->is_raw_dump && (at = elf_nextscn(elf->handle, at)) && gelf_getshdr(at, section);)
        if (section->sh_type == type)
            return at;
    return NULL;
}

bool ps_elf_find_tag(const struct ps_elf *elf, int64_t tag, GElf_Dyn *entry)
{
    for (int i = 0; gelf_getdyn(elf->dynamic, i, entry) && entry->d_tag != DT_NULL; i++)
        if (entry->d_tag == tag)
            return true;
    return false;
}

static uint64_t stored_tag(const struct ps_elf *elf, int64_t tag)
{
    GElf_Dyn entry;
    return ps_elf_find_tag(elf, tag, &entry) ? entry.d_un.d_val : 0;
}

// In memory, the loader has added the load address to some of the tags. The first of the tables that they
// point to follows the headers, in the first page, and that gives the address away.
uint64_t ps_elf_tag(const struct ps_elf *elf, int64_t tag)
{
    static const int64_t first_tables[] = {DT_HASH, DT_GNU_HASH, DT_SYMTAB, DT_STRTAB};
    const struct ps_image *image = elf->image;
    const uint64_t value = stored_tag(elf, tag);
    uint64_t loaded = UINT64_MAX;
    for (size_t i = 0; image->is_raw_dump && i < PS_COUNT(first_tables); i++)
        if (stored_tag(elf, first_tables[i]) > image->base + image->size)
            loaded = PS_MIN(loaded, stored_tag(elf, first_tables[i]) / PS_PAGE_BYTES * PS_PAGE_BYTES);
    return value >= loaded && value - loaded < image->size ? value - loaded + image->base : value;
}

uint64_t ps_elf_address_of(const struct ps_elf *elf, const char *name)
{
    for (size_t i = 0; i < elf->image->section_count; i++)
        if (strcmp(elf->image->sections[i].name, name) == 0)
            return elf->image->sections[i].va;
    return 0;
}

bool ps_elf_open(struct ps_elf *elf, struct ps_image *image)
{
    enum { MAX_DYNAMIC_BYTES = 1 << 20 };
    elf_version(EV_CURRENT);
    // A mapped file that shrinks would end the process with SIGBUS.
    *elf = (struct ps_elf){.image = image, .handle = elf_begin(image->file->descriptor, ELF_C_READ, NULL)};
    GElf_Phdr segment;
    if (ps_elf_segment(elf, PT_DYNAMIC, &segment) && segment.p_offset < image->file->size)
        elf->dynamic = elf_getdata_rawchunk(elf->handle, (int64_t)segment.p_offset,
                                            (size_t)PS_MIN(segment.p_filesz, MAX_DYNAMIC_BYTES), ELF_T_DYN);
    return elf_kind(elf->handle) == ELF_K_ELF;
}

void ps_elf_close(struct ps_elf *elf)
{
    elf_end(elf->handle);
}
