// Reading the headers and the layout of an ELF32 or ELF64 image.
#include "elf_file.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>
#include <stdio.h>

static bool fail_damaged(const struct ps_image *image, struct ps_error *error)
{
    return ps_fail(error,
                   "its ELF headers cannot be read in its %" PRIu64 " bytes; it is cut short or damaged",
                   image->file->size);
}

// Before linkers flagged a PIE, it differed from a library by having an interpreter and no name of its own.
static bool is_pie(const struct ps_elf *elf)
{
    GElf_Phdr segment;
    return ps_elf_tag(elf, DT_FLAGS_1) & DF_1_PIE ||
           (ps_elf_segment(elf, PT_INTERP, &segment) && !ps_elf_tag(elf, DT_SONAME));
}

static bool read_header(const struct ps_elf *elf, struct ps_error *error)
{
    struct ps_image *image = elf->image;
    GElf_Ehdr header;
    if (!gelf_getehdr(elf->handle, &header))
        return fail_damaged(image, error);
    image->bits = header.e_ident[EI_CLASS] == ELFCLASS64 ? 64 : 32;
    if (header.e_machine != (image->bits == 64 ? EM_X86_64 : EM_386) ||
        header.e_ident[EI_DATA] != ELFDATA2LSB)
        return ps_fail(error, "built for %" PRIu32 "-bit ELF machine %d; only x86 and x86-64 can be read",
                       image->bits, header.e_machine);
    if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
        return ps_fail(error, "is %s; give the linked program or library",
                       header.e_type == ET_CORE ? "a core dump" : "an object file");
    image->entry = header.e_entry;
    image->is_position_independent = header.e_type == ET_DYN;
    image->is_library = header.e_type == ET_DYN && !is_pie(elf);
    return true;
}

static bool read_span(const struct ps_elf *elf, struct ps_error *error)
{
    struct ps_image *image = elf->image;
    uint64_t start = UINT64_MAX, end = 0;
    GElf_Phdr segment;
    for (int i = 0; ps_elf_segment_at(elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD)
            continue;
        if (segment.p_vaddr + segment.p_memsz < segment.p_vaddr)
            return fail_damaged(image, error);
        start = PS_MIN(start, segment.p_vaddr);
        end = PS_MAX(end, segment.p_vaddr + segment.p_memsz);
    }
    if (end <= start)
        return fail_damaged(image, error);
    image->base = start / PS_PAGE_BYTES * PS_PAGE_BYTES;
    image->size = end - image->base;
    return image->size < UINT32_MAX || ps_fail(error, "its segments span more than the limit of 4 GiB");
}

// The loader goes by the segments alone, so a section that they do not bear out is a lie.
static bool is_loaded(const struct ps_elf *elf, const GElf_Shdr *header)
{
    GElf_Phdr segment;
    for (int i = 0; ps_elf_segment_at(elf, i, &segment); i++) {
        const uint64_t offset = header->sh_addr - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && offset <= segment.p_memsz &&
            header->sh_size <= segment.p_memsz - offset && header->sh_offset == segment.p_offset + offset)
            return true;
    }
    return false;
}

static struct ps_section section_of(const GElf_Shdr *header, const char *name)
{
    const uint32_t type = header->sh_type;
    const bool is_data =
        type == SHT_PROGBITS || type == SHT_INIT_ARRAY || type == SHT_FINI_ARRAY || type == SHT_PREINIT_ARRAY;
    const struct ps_text text = ps_text_of(name);
    struct ps_section section = {
        .va = header->sh_addr,
        .memory_size = header->sh_size,
        .size = header->sh_size,
        .file_offset = header->sh_offset,
        .is_code = header->sh_flags & SHF_EXECINSTR,
        .is_executable = header->sh_flags & SHF_EXECINSTR,
        // Until a call is bound, its slot points into the middle of its stub.
        .is_metadata = !is_data || ps_text_starts(text, ".eh_frame") ||
                       ps_text_is(text, ".gcc_except_table") || ps_text_is(text, ".got.plt"),
    };
    snprintf(section.name, sizeof section.name, "%.*s", PS_QUOTE(text));
    return section;
}

// Returns false if the section headers are missing or of no use.
static bool add_sections(const struct ps_elf *elf)
{
    if (elf->image->is_raw_dump)
        return false;
    struct ps_error ignored = {0};
    size_t names = 0;
    bool has_code = false;
    elf_getshdrstrndx(elf->handle, &names);
    GElf_Shdr header;
    for (Elf_Scn *at = NULL; (at = elf_nextscn(elf->handle, at));) {
        if (!gelf_getshdr(at, &header))
            return false;
        if (!(header.sh_flags & SHF_ALLOC) || header.sh_type == SHT_NOBITS || header.sh_size == 0)
            continue;
        const struct ps_section section = section_of(&header, elf_strptr(elf->handle, names, header.sh_name));
        if (!is_loaded(elf, &header) || !ps_image_add_section(elf->image, &section, &ignored))
            return false;
        has_code |= section.is_code;
    }
    return has_code;
}

static bool add_segments(const struct ps_elf *elf, struct ps_error *error)
{
    elf->image->section_count = 0;
    GElf_Phdr segment;
    for (int i = 0; ps_elf_segment_at(elf, i, &segment); i++) {
        struct ps_section section = {
            .va = segment.p_vaddr,
            .memory_size = segment.p_memsz,
            .size = segment.p_filesz,
            .file_offset = segment.p_offset,
            .is_code = segment.p_flags & PF_X,
            .is_executable = segment.p_flags & PF_X,
        };
        snprintf(section.name, sizeof section.name, "LOAD%d", i);
        if (segment.p_type == PT_LOAD && !ps_image_add_section(elf->image, &section, error))
            return false;
    }
    return true;
}

static uint64_t find_got(const struct ps_elf *elf)
{
    const uint64_t by_tag = ps_elf_tag(elf, DT_PLTGOT), by_name = ps_elf_address_of(elf, ".got.plt");
    return by_tag ? by_tag : by_name ? by_name : ps_elf_address_of(elf, ".got");
}

bool ps_elf_read(struct ps_image *image, struct ps_error *error)
{
    struct ps_elf elf;
    image->format = PS_IMAGE_ELF;
    const bool ok = (ps_elf_open(&elf, image) || fail_damaged(image, error)) && read_header(&elf, error) &&
                    read_span(&elf, error) && (add_sections(&elf) || add_segments(&elf, error)) &&
                    ps_image_seal_sections(image, error);
    if (ok) {
        image->got = image->bits == 32 ? find_got(&elf) : 0;
        // Code that the loader patches holds absolute addresses. Older linkers say so with a tag.
        if (ps_elf_tag(&elf, DT_FLAGS) & DF_TEXTREL || ps_elf_find_tag(&elf, DT_TEXTREL, &(GElf_Dyn){0}))
            image->is_position_independent = false;
        ps_elf_read_imports(&elf);
    }
    ps_elf_close(&elf);
    return ok;
}
