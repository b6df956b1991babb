// The symbol table of a stream: the modules, images and functions that its `#module`, `#image` and
// `#function` notes describe, over all captures.
// ps_overview_symbols gives a view one that is kept up to date.
//
// A module is known by its name, and an image by its hash. So if two builds of game.exe are joined in one
// stream, there is one module and two images, and a label that both use stands for two symbols.
#ifndef PROFSTREAM_PROFILE_SYMBOL_TABLE_H
#define PROFSTREAM_PROFILE_SYMBOL_TABLE_H

#include "profstream/base/digest.h"
#include "profstream/profile/stacks/label_table.h"
#include "profstream/stream/note.h"

// In these structures, a string is NULL when the stream does not give it.
struct ps_stream_module {
    char *name, *path, *id; // those of its first image, if it has one; the id is its hash or its build id
    bool has_base;
    uint64_t base, size; // the base is the one that the image prefers
};

// Without an `#image` note, only the module's name may be known, from the labels.
struct ps_stream_image {
    char *module, *path, *export_id;
    struct ps_sha256 sha256;
    char *build_id;  // stands in for the hash
    bool is_at_zero; // its base is 0, as in a position-independent ELF
};

struct ps_range {
    uint64_t start, end;
};

// A function of one image, or a leaf outside the program.
struct ps_stream_symbol {
    char *label, *linker_name;
    uint32_t image; // or PS_NO_ID if it is outside the program
    struct ps_range *pieces;
    size_t piece_count, piece_capacity;
};

// Ids count from 0 in order of arrival. A pointer to an entry is valid until the next entry is added.
struct ps_symbol_table {
    struct ps_label_table *labels; // of all symbols; a view may add its own
    struct ps_map *modules, *images, *symbols;
    uint32_t program; // the module whose labels have no prefix in the present capture, or PS_NO_ID

    // What the latest note declared, if that was a `#function` with a label.
    struct ps_declaration {
        uint32_t symbol; // or PS_NO_ID
        bool has_start;
        struct ps_range range; // its end is 0 if the note has none
    } latest;

    struct ps_map *pieces;               // those that the symbols have already
    struct ps_map *image_of, *symbol_of; // in the present capture: by module name, and by label id
};

struct ps_symbol_table *ps_symbol_table_create(void);
void ps_symbol_table_destroy(struct ps_symbol_table *table);

// Takes every note. After PS_NOTE_START or PS_NOTE_IMAGE, a label may stand for another symbol.
void ps_symbol_table_note(struct ps_symbol_table *table, const struct ps_note *note);

// Fails once the table has passed its limit on memory.
bool ps_symbol_table_check(const struct ps_symbol_table *table, struct ps_error *error);

// These return an id, and add the entry if no note has described it. A module's name may be in any letter
// case, and the empty name stands for a program that no note names.
uint32_t ps_symbol_table_add_module(struct ps_symbol_table *table, struct ps_text name);
uint32_t ps_symbol_table_add_symbol(struct ps_symbol_table *table, uint32_t label, bool is_outside);

static inline struct ps_stream_module *ps_module_of(const struct ps_symbol_table *table, uint32_t id)
{
    return ps_map_value(table->modules, id);
}

static inline struct ps_stream_image *ps_image_of(const struct ps_symbol_table *table, uint32_t id)
{
    return ps_map_value(table->images, id);
}

static inline struct ps_stream_symbol *ps_symbol_of(const struct ps_symbol_table *table, uint32_t id)
{
    return ps_map_value(table->symbols, id);
}

#endif
