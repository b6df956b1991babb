// Reading an ELF image's symbols and relocations. The dynamic ones are found as the loader finds them, which
// takes no section header.
#include "eh_frame.h"
#include "elf_file.h"

#include "profstream/base/alloc.h"

// Older C libraries do not define these.
enum { TAG_RELR_SIZE = 35, TAG_RELR = 36 };

struct symbols {
    Elf_Data *entries; // or NULL
    struct ps_cursor names;
};

struct relocation {
    uint64_t place, addend;
    uint32_t type, symbol;
    bool has_addend; // otherwise it is stored at the place
};

typedef void take_relocation(struct ps_image *, const struct symbols *, const struct relocation *);

// Returns up to `size` bytes at `va`, no further than their section goes, or NULL.
static Elf_Data *chunk_at(const struct ps_elf *elf, uint64_t va, uint64_t size, Elf_Type type)
{
    const struct ps_section *section = va && size ? ps_image_section_at(elf->image, va) : NULL;
    if (!section)
        return NULL;
    const uint64_t offset = va - section->va;
    return elf_getdata_rawchunk(elf->handle, (int64_t)(section->file_offset + offset),
                                (size_t)PS_MIN(size, section->size - offset), type);
}

static struct ps_cursor cursor_of(const Elf_Data *data)
{
    return data && data->d_buf ? ps_cursor_of(data->d_buf, data->d_size) : ps_cursor_of(NULL, 0);
}

// No tag gives the size of the dynamic symbols, but they end where the next table starts.
static struct symbols dynamic_symbols(const struct ps_elf *elf)
{
    static const int64_t neighbours[] = {DT_STRTAB,  DT_HASH, DT_GNU_HASH, DT_VERSYM, DT_VERDEF,
                                         DT_VERNEED, DT_REL,  DT_RELA,     DT_JMPREL};
    const uint64_t start = ps_elf_tag(elf, DT_SYMTAB);
    uint64_t end = UINT64_MAX;
    for (size_t i = 0; i < PS_COUNT(neighbours); i++) {
        const uint64_t va = ps_elf_tag(elf, neighbours[i]);
        end = va > start && va < end ? va : end;
    }
    return (struct symbols){chunk_at(elf, start, end - start, ELF_T_SYM), elf->image->file->dynamic_names};
}

static bool relocation_at(Elf_Data *table, int index, struct relocation *relocation)
{
    GElf_Rela with = {0};
    GElf_Rel without;
    const bool has_addend = table->d_type == ELF_T_RELA;
    if (has_addend ? !gelf_getrela(table, index, &with) : !gelf_getrel(table, index, &without))
        return false;
    const uint64_t info = has_addend ? with.r_info : without.r_info;
    *relocation = (struct relocation){has_addend ? with.r_offset : without.r_offset, (uint64_t)with.r_addend,
                                      (uint32_t)GELF_R_TYPE(info), (uint32_t)GELF_R_SYM(info), has_addend};
    return true;
}

// A table may run through several sections: `-z nocombreloc` keeps one for each section that is relocated.
static void each_in_table(const struct ps_elf *elf, const struct symbols *symbols, take_relocation *take,
                          int64_t address_tag, int64_t size_tag, Elf_Type type, uint64_t skipped)
{
    const uint64_t va = ps_elf_tag(elf, address_tag), size = ps_elf_tag(elf, size_tag);
    const uint64_t first = PS_MIN(skipped * gelf_fsize(elf->handle, type, 1, EV_CURRENT), size);
    struct relocation relocation;
    Elf_Data *part;
    for (uint64_t done = first; (part = chunk_at(elf, va + done, size - done, type)); done += part->d_size)
        for (int index = 0; relocation_at(part, index, &relocation); index++)
            take(elf->image, symbols, &relocation);
}

// The relative relocations come first, and a tag counts them. They are most of a large library's.
static void each_relocation(const struct ps_elf *elf, const struct symbols *symbols, take_relocation *take,
                            bool skips_relative)
{
    each_in_table(elf, symbols, take, DT_RELA, DT_RELASZ, ELF_T_RELA,
                  skips_relative ? ps_elf_tag(elf, DT_RELACOUNT) : 0);
    each_in_table(elf, symbols, take, DT_REL, DT_RELSZ, ELF_T_REL,
                  skips_relative ? ps_elf_tag(elf, DT_RELCOUNT) : 0);
    each_in_table(elf, symbols, take, DT_JMPREL, DT_PLTRELSZ,
                  ps_elf_tag(elf, DT_PLTREL) == DT_RELA ? ELF_T_RELA : ELF_T_REL, 0);
}

static bool symbol_of(const struct symbols *symbols, const struct relocation *relocation, GElf_Sym *symbol)
{
    return relocation->symbol > 0 && relocation->symbol <= INT32_MAX &&
           gelf_getsym(symbols->entries, (int)relocation->symbol, symbol);
}

// Here and below: the two machines number these relocations alike, but for IRELATIVE.
static void take_import(struct ps_image *image, const struct symbols *symbols,
                        const struct relocation *relocation)
{
    GElf_Sym symbol;
    if ((relocation->type != R_X86_64_JUMP_SLOT && relocation->type != R_X86_64_GLOB_DAT) ||
        !symbol_of(symbols, relocation, &symbol) || GELF_ST_TYPE(symbol.st_info) == STT_OBJECT)
        return;
    const struct ps_text name = ps_image_name_in(image, symbols->names, symbol.st_name);
    if (name.length > 0)
        ps_image_add_import(image, relocation->place, NULL, name.bytes);
}

void ps_elf_read_imports(const struct ps_elf *elf)
{
    struct ps_buffer names = {0}, hashes = {0};
    const uint64_t table = ps_elf_address_of(elf, ".gnu.hash");
    if (table)
        elf->image->file->gnu_hash = ps_image_read(elf->image, table, UINT32_MAX, &hashes);
    ps_image_own(elf->image, hashes.bytes);
    elf->image->file->dynamic_names =
        ps_image_read(elf->image, ps_elf_tag(elf, DT_STRTAB), (size_t)ps_elf_tag(elf, DT_STRSZ), &names);
    ps_image_own(elf->image, names.bytes);
    const struct symbols symbols = dynamic_symbols(elf);
    each_relocation(elf, &symbols, take_import, true);
}

static uint64_t addend_of(const struct ps_image *image, const struct relocation *relocation)
{
    if (relocation->has_addend)
        return relocation->addend;
    struct ps_cursor place =
        ps_image_read_near(image, relocation->place, sizeof(uint64_t), &image->file->window);
    return image->bits == 64 ? ps_cursor_u64(&place) : (uint64_t)(int32_t)ps_cursor_u32(&place);
}

static void take_pointer(struct ps_image *image, const struct symbols *symbols,
                         const struct relocation *relocation)
{
    GElf_Sym symbol;
    const uint32_t type = relocation->type;
    const bool is_relative =
        type == R_X86_64_RELATIVE || type == (image->bits == 64 ? R_X86_64_IRELATIVE : R_386_IRELATIVE);
    if (is_relative && relocation->has_addend)
        ps_image_add_pointer(image, relocation->addend);
    else if (is_relative)
        ps_image_add_pointer_at(image, relocation->place);
    else if (type == R_X86_64_64 && symbol_of(symbols, relocation, &symbol) && symbol.st_shndx != SHN_UNDEF)
        ps_image_add_pointer(image, symbol.st_value + addend_of(image, relocation));
}

// An even entry is a place. An odd one is a bitmap of the words that follow the last place or bitmap.
static void read_packed_relocations(const struct ps_elf *elf)
{
    struct ps_image *image = elf->image;
    const uint64_t width = image->bits / 8;
    struct ps_cursor cursor =
        cursor_of(chunk_at(elf, ps_elf_tag(elf, TAG_RELR), ps_elf_tag(elf, TAG_RELR_SIZE), ELF_T_BYTE));
    for (uint64_t next = 0; ps_cursor_left(&cursor) >= width;) {
        const uint64_t entry = ps_cursor_word(&cursor, image->bits);
        const bool is_bitmap = entry & 1;
        uint64_t place = is_bitmap ? next : entry;
        next = place + (is_bitmap ? image->bits - 1 : 1) * width;
        for (uint64_t bits = is_bitmap ? entry >> 1 : 1; bits; bits >>= 1, place += width)
            if (bits & 1)
                ps_image_add_pointer_at(image, place);
    }
}

static void read_initialisers(const struct ps_elf *elf)
{
    static const int64_t arrays[][2] = {{DT_PREINIT_ARRAY, DT_PREINIT_ARRAYSZ},
                                        {DT_INIT_ARRAY, DT_INIT_ARRAYSZ},
                                        {DT_FINI_ARRAY, DT_FINI_ARRAYSZ}};
    struct ps_image *image = elf->image;
    ps_image_add_pointer(image, ps_elf_tag(elf, DT_INIT));
    ps_image_add_pointer(image, ps_elf_tag(elf, DT_FINI));
    for (size_t i = 0; i < PS_COUNT(arrays); i++) {
        const uint64_t va = ps_elf_tag(elf, arrays[i][0]), size = ps_elf_tag(elf, arrays[i][1]);
        for (uint64_t at = 0; at < size && ps_image_add_pointer_at(image, va + at);)
            at += image->bits / 8;
    }
}

static void add_symbols(struct ps_image *image, const struct symbols *symbols, bool is_dynamic)
{
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols->entries, i, &symbol); i++) {
        const int type = GELF_ST_TYPE(symbol.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF)
            continue;
        // An indirect function's address is that of the code that chooses it, so its name would mislead.
        struct ps_text rest = ps_image_name_in(image, symbols->names, type == STT_FUNC ? symbol.st_name : 0),
                       name = {0};
        ps_text_split(&rest, '@', &name);
        // What follows the @ is a version.
        if (rest.bytes && ps_image_afford_name(image, rest.length))
            name.bytes = ps_image_own(image, ps_text_copy(name));
        ps_image_add_symbol(image, symbol.st_value, symbol.st_size, name,
                            is_dynamic && GELF_ST_BIND(symbol.st_info) != STB_LOCAL);
    }
}

void ps_elf_read_symtab(const struct ps_elf *elf)
{
    GElf_Shdr header;
    Elf_Scn *table = ps_elf_section(elf, SHT_SYMTAB, &header);
    if (!table || !gelf_getshdr(elf_getscn(elf->handle, header.sh_link), &header))
        return;
    struct ps_buffer names = {0};
    const struct symbols symbols = {
        elf_getdata(table, NULL),
        ps_image_read_file(elf->image, header.sh_offset, (size_t)header.sh_size, &names)};
    ps_image_own(elf->image, names.bytes);
    add_symbols(elf->image, &symbols, false);
}

static void index_frames(const struct ps_elf *elf)
{
    GElf_Phdr header;
    if (ps_elf_segment(elf, PT_GNU_EH_FRAME, &header))
        ps_eh_frame_index_by_header(elf->image, header.p_vaddr);
    const uint64_t va = ps_elf_address_of(elf, ".eh_frame");
    if (va && elf->image->record_count == 0)
        ps_eh_frame_index(elf->image, va);
}

void ps_elf_read_exports(struct ps_image *image)
{
    struct ps_elf elf;
    if (ps_elf_open(&elf, image)) {
        const struct symbols symbols = dynamic_symbols(&elf);
        add_symbols(image, &symbols, true);
    }
    ps_elf_close(&elf);
}

void ps_elf_read_tables(struct ps_image *image)
{
    struct ps_elf elf;
    if (ps_elf_open(&elf, image)) {
        ps_elf_read_symtab(&elf);
        index_frames(&elf);
    }
    ps_elf_close(&elf);
}

void ps_elf_read_pointers(struct ps_image *image)
{
    struct ps_elf elf;
    if (ps_elf_open(&elf, image)) {
        const struct symbols symbols = dynamic_symbols(&elf);
        each_relocation(&elf, &symbols, take_pointer, false);
        read_packed_relocations(&elf);
        read_initialisers(&elf);
    }
    ps_elf_close(&elf);
}
