// The facts that a developer asks for: gathering them from the notes, and their table.
#include "page.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"

#include <fnmatch.h>
#include <inttypes.h>

enum { MOST_MODULES = 1 << 16, MOST_ROWS = 32 };

struct ps_page *ps_page_create(void)
{
    struct ps_page *page = ps_alloc(1, sizeof *page);
    page->users = ps_map_create(1);
    page->builds = ps_map_create(sizeof(struct ps_buffer));
    const char *const names[] = {getenv("USER"), getenv("HOME")};
    for (size_t i = 0; i < PS_COUNT(names); i++) {
        char *home =
            ps_format("/home/%.*s", PS_QUOTE(ps_text_basename(ps_text_of(names[i] ? names[i] : ""))));
        ps_page_learn_users(page, ps_text_of(home));
        free(home);
    }
    return page;
}

void ps_page_destroy(struct ps_page *page)
{
    for (uint32_t id = 0; id < ps_map_count(page->builds); id++)
        ps_buffer_free(ps_map_value(page->builds, id));
    ps_map_destroy(page->builds);
    ps_map_destroy(page->users);
    free(page->next_build_id);
    free(page->system);
    free(page->recorded);
    free(page);
}

static void replace(char **string, char *with)
{
    free(*string);
    *string = with;
}

static void add_build(struct ps_buffer *build, const char *kind, struct ps_text id)
{
    char *words = ps_format("%s %.*s", kind, PS_QUOTE(id));
    if (id.length > 0 && build->length < PS_PAGE_LINE && !strstr(ps_buffer_string(build), words))
        ps_buffer_format(build, "%s%s", build->length ? ", " : "", words);
    free(words);
}

static void note_module(struct ps_page *page, const struct ps_note *note)
{
    char *name = ps_note_string(note, note->kind == PS_NOTE_IMAGE ? "module" : "name");
    if (name && ps_map_count(page->builds) < MOST_MODULES) {
        struct ps_buffer *build = ps_map_at(page->builds, ps_text_of(name));
        add_build(build, "build id", ps_text_of(page->next_build_id));
        add_build(build, "build id", ps_note_value(note, "build_id"));
        add_build(build, "SHA-256", ps_note_value(note, "sha256"));
    }
    replace(&page->next_build_id, NULL);
    free(name);
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    (void)error;
    struct ps_page *page = context;
    if (note->kind == PS_NOTE_SYSTEM || note->kind == PS_NOTE_RECORDED)
        replace(note->kind == PS_NOTE_SYSTEM ? &page->system : &page->recorded, ps_text_copy(note->line));
    if (note->kind == PS_NOTE_BUILD)
        replace(&page->next_build_id, ps_note_string(note, "build_id"));
    if (note->kind == PS_NOTE_MODULE || note->kind == PS_NOTE_IMAGE)
        note_module(page, note);
    char *path = ps_note_string(note, note->kind == PS_NOTE_IO ? "file" : "path");
    ps_page_learn_users(page, ps_text_of(path));
    free(path);
    return true;
}

struct ps_sink ps_page_sink(struct ps_page *page)
{
    return (struct ps_sink){page, take_note, .ignores_words = true};
}

// The table

static struct ps_text program_of(const struct ps_page *page)
{
    const struct ps_symbol_table *symbols = ps_overview_symbols(page->why->log->overview);
    return ps_text_of(symbols->program == PS_NO_ID ? NULL : ps_module_of(symbols, symbols->program)->name);
}

void ps_page_add_program(const struct ps_page *page)
{
    const struct ps_text name = program_of(page);
    ps_page_add_text(page, name.length ? name : ps_text_of("an unnamed program"), PS_PAGE_NAME);
}

static bool path_has(const struct ps_why *why, const struct ps_path *path, struct ps_text module)
{
    for (size_t i = 0; i < path->depth; i++)
        if (ps_text_equal_nocase(
                ps_label_parse(ps_label_table_text(why->log->labels, path->labels[i])).module, module))
            return true;
    return false;
}

enum role { PROGRAM, BLAMED, DRIVER, ROLES };

static bool has_role(const struct ps_page *page, struct ps_text module, enum role role)
{
    static const char *const drivers[] = {"*_dri.so", "libgallium*", "libvulkan_*", "libnvidia-*core.*",
                                          "amdvlk*",  "nvoglv*",     "nvd3dum*",    "nvwgf2um*",
                                          "ati*um*",  "amdxc*",      "igd*um*"};
    bool has = role == PROGRAM && ps_text_equal_nocase(module, program_of(page));
    for (size_t i = 0; role == BLAMED && i < PS_MIN(page->why->cause_count, PS_PAGE_CAUSES); i++)
        has |= path_has(page->why, &page->why->causes[i].subject.path, module) ||
               path_has(page->why, &page->why->causes[i].culprit.path, module);
    char *name = ps_text_copy(module);
    for (size_t i = 0; role == DRIVER && i < PS_COUNT(drivers); i++)
        has |= fnmatch(drivers[i], name, 0) == 0;
    free(name);
    return has;
}

static void write_modules(const struct ps_page *page, enum role role, const char *topic)
{
    size_t rows = 0;
    ps_buffer_format(page->out, "<dt>%s</dt>", topic);
    for (uint32_t id = 0; id < ps_map_count(page->builds) && rows < MOST_ROWS; id++) {
        if (!has_role(page, ps_map_key(page->builds, id), role))
            continue;
        rows++;
        ps_buffer_add_string(page->out, "<dd>");
        ps_page_add_text(page, ps_map_key(page->builds, id), PS_PAGE_NAME);
        ps_buffer_add_string(page->out, " <small>");
        ps_page_add_text(page, ps_buffer_text(ps_map_value(page->builds, id)), 2 * (size_t)PS_PAGE_NAME);
        ps_buffer_add_string(page->out, "</small></dd>\n");
    }
    if (rows == 0)
        ps_buffer_format(page->out, "<dd>%s</dd>\n", role == BLAMED ? "none" : "not recorded");
}

void ps_page_write_facts(const struct ps_page *page)
{
    static const char *const topics[][2] = {
        {"wine", "Wine"}, {"cpu", "CPU"}, {"cores", "Cores"}, {"kernel", "Kernel"}};
    ps_buffer_add_string(page->out, "<h2>The build and the machine</h2>\n<dl>");
    write_modules(page, PROGRAM, "Program");
    write_modules(page, BLAMED, "Other modules in the causes");
    write_modules(page, DRIVER, "Graphics driver");
    const struct ps_note system = {PS_NOTE_SYSTEM, ps_text_of(page->system ? page->system : "#system")};
    for (size_t i = 0; i < PS_COUNT(topics); i++) {
        char *value = ps_note_string(&system, topics[i][0]);
        ps_buffer_format(page->out, "<dt>%s</dt><dd>", topics[i][1]);
        ps_page_add_anonymous(page, ps_text_of(value ? value : "not recorded"));
        ps_buffer_add_string(page->out, "</dd>\n");
        free(value);
    }
    const struct ps_span span = ps_overview_span(page->why->log->overview);
    ps_buffer_format(page->out, "<dt>Recorder</dt><dd>%.0f Hz for %.1f s",
                     ps_ratio(1e6 * (double)span.ticks, span.us), (double)span.us / 1e6);
    const struct ps_note recorded = {PS_NOTE_RECORDED,
                                     ps_text_of(page->recorded ? page->recorded : "#recorded")};
    uint64_t us = 0, cost_us = 0;
    ps_note_number(&recorded, "us", &us);
    if (ps_note_number(&recorded, "cost_us", &cost_us) || ps_note_number(&recorded, "held_us", &cost_us))
        ps_buffer_format(page->out, ", with an overhead of %.2f%%", ps_percent(cost_us, us));
    ps_buffer_add_string(page->out, "</dd></dl>\n");
}
