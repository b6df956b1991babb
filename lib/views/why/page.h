// What the parts of the page share.
#ifndef PROFSTREAM_VIEWS_WHY_PAGE_PARTS_H
#define PROFSTREAM_VIEWS_WHY_PAGE_PARTS_H

#include "model.h"

#include "profstream/views/why/page.h"

enum { PS_PAGE_CAUSES = 20, PS_PAGE_COLOURS = 6 };

// In characters.
enum { PS_PAGE_NAME = 100, PS_PAGE_LINE = 400 };

struct ps_page {
    struct ps_map *users;    // a set of names, in lower case
    struct ps_map *builds;   // by a module's name: a struct ps_buffer with its build id or hash
    char *next_build_id;     // of the module whose note comes next
    char *system, *recorded; // the last such notes, or NULL

    // While it is written.
    struct ps_why *why;
    struct ps_buffer *out;
};

// page_text.c

// Remembers whose home folders a text names.
void ps_page_learn_users(struct ps_page *page, struct ps_text text);

// All text from the input goes through one of these, which escape it, and cut each path in it to its last
// part. The first takes the users' names out of that part, and the second out of all of the text.
void ps_page_add_text(const struct ps_page *page, struct ps_text text, size_t most);
void ps_page_add_anonymous(const struct ps_page *page, struct ps_text text);

// page_facts.c

// Adds the program's name, or words in its place.
void ps_page_add_program(const struct ps_page *page);
void ps_page_write_facts(const struct ps_page *page);

// page_pictures.c

bool ps_page_draw_times(const struct ps_page *page, struct ps_error *error);
bool ps_page_draw_threads(const struct ps_page *page, size_t rank, struct ps_error *error);
void ps_page_draw_flames(const struct ps_page *page, size_t rank);

#endif
