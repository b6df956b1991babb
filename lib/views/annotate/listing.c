// Sweeping over a function's code, and naming what it calls.
#include "listing.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"

#include <inttypes.h>

enum { DATA_ROW_BYTES = 8, COMMENT_COLUMN = 32 };
enum {
    TARGET_TRAITS = PS_TRAIT_START | PS_TRAIT_CALLED | PS_TRAIT_JUMPED | PS_TRAIT_BRANCHED | PS_TRAIT_CASE
};

struct sweep {
    struct ps_listing *listing;
    const struct ps_profile *profile;
    const struct ps_hot_symbol *symbol;
    const struct ps_binary *binary;
    size_t next_site; // the first that no entry has yet
    uint64_t end;     // of the last entry
    bool is_reached;  // control is known to get to the present address
    struct ps_buffer text;
};

// Names

static void start_comment(struct ps_buffer *text)
{
    ps_buffer_format(text, "%*s  ; ", (int)(COMMENT_COLUMN - PS_MIN(text->length, COMMENT_COLUMN)), "");
}

static bool is_in_pieces(const struct ps_hot_symbol *symbol, uint64_t va)
{
    for (size_t i = 0; i < symbol->info->piece_count; i++)
        if (symbol->info->pieces[i].start <= va && va < symbol->info->pieces[i].end)
            return true;
    return false;
}

static bool name_target(struct sweep *sweep, uint64_t va)
{
    const struct ps_function *function = ps_functions_at(&sweep->binary->sampled, va);
    if (!function) {
        function = ps_analysis_function_at(sweep->binary->analysis, va);
        const struct ps_function *sampled =
            function ? ps_functions_starting(&sweep->binary->sampled, function->start) : NULL;
        function = sampled ? sampled : function;
    }
    if (!function)
        return false;
    start_comment(&sweep->text);
    if (function->name)
        ps_buffer_add_string(&sweep->text, function->name);
    else
        ps_label_format(&(struct ps_label){.has_start = true, .start = function->start}, &sweep->text);
    // A distant piece bears the name of the whole, from whose start an offset would mean nothing.
    const struct ps_label whole = ps_label_parse(ps_text_of(sweep->symbol->info->label));
    if (whole.has_start && whole.start != function->start && is_in_pieces(sweep->symbol, va))
        ps_buffer_format(&sweep->text, ", in its piece at 0x%" PRIx64, function->start);
    else if (va != function->start)
        ps_buffer_format(&sweep->text, "+0x%" PRIx64, va - function->start);
    return true;
}

static bool name_import(struct sweep *sweep, uint64_t slot)
{
    const struct ps_import *import = ps_image_import_at(sweep->binary->image, slot);
    if (!import || (!import->module && !import->name))
        return false;
    start_comment(&sweep->text);
    ps_buffer_format(&sweep->text, "%s%s%s", import->module ? import->module : "",
                     import->module && import->name ? "!" : "", import->name ? import->name : "");
    return true;
}

static bool name_operand(struct sweep *sweep, const struct ps_instruction *instruction)
{
    const struct ps_operand *source = &instruction->source;
    const enum ps_operation operation = instruction->operation;
    if (source->kind == PS_OPERAND_MEMORY)
        return source->base == PS_X86_NO_REGISTER && source->index == PS_X86_NO_REGISTER &&
               name_import(sweep, source->value);
    return source->kind == PS_OPERAND_IMMEDIATE &&
           (operation == PS_OP_CALL || operation == PS_OP_JUMP || operation == PS_OP_BRANCH) &&
           name_target(sweep, source->value);
}

// Where the code does not tell what a call reaches, the stacks do.
static void name_callee(struct sweep *sweep, const struct ps_spot *call)
{
    const char *text = ps_profile_symbol(sweep->profile, call->callee)->info->label;
    const struct ps_text label = {text, strlen(text)};
    const struct ps_label parts = ps_label_parse(label);
    start_comment(&sweep->text);
    ps_buffer_add_string(&sweep->text, "seen calling ");
    ps_buffer_add(&sweep->text,
                  parts.outside ? label : ps_text_between(label.bytes, parts.name.bytes + parts.name.length));
    if (call->callee_count > 1)
        ps_buffer_format(&sweep->text, " and %" PRIu32 " more", call->callee_count - 1);
}

// Entries

static const struct ps_spot *next_site(const struct sweep *sweep)
{
    return sweep->next_site < sweep->symbol->site_count ? sweep->symbol->sites[sweep->next_site] : NULL;
}

// Makes an entry of the text so far, and gives it the sites in its bytes.
static void add_entry(struct sweep *sweep, uint64_t va, size_t size, bool is_named)
{
    struct ps_listing *listing = sweep->listing;
    struct ps_entry entry = {.va = va, .follows_gap = listing->count > 0 && va != sweep->end};
    const struct ps_spot *call = NULL;
    for (const struct ps_spot *site; (site = next_site(sweep)) && site->va - va < size; sweep->next_site++) {
        entry.heat.self += site->heat.self;
        entry.heat.under += site->heat.under;
        call = site->callee_count ? site : call;
    }
    if (call && !is_named)
        name_callee(sweep, call);
    entry.text = ps_text_copy(ps_buffer_text(&sweep->text));
    sweep->text.length = 0;
    sweep->end = va + size;
    listing->entries = ps_grow(listing->entries, &listing->capacity, listing->count + 1, sizeof entry);
    listing->entries[listing->count++] = entry;
}

static void add_bare_sites(struct sweep *sweep, uint64_t last)
{
    for (const struct ps_spot *site; (site = next_site(sweep)) && site->va <= last;) {
        ps_buffer_add_string(&sweep->text, site->heat.self ? "(no code)" : "(the end of a call)");
        add_entry(sweep, site->va, 1, false);
        sweep->listing->entries[sweep->listing->count - 1].follows_gap = false;
    }
}

static uint8_t traits_at(const struct sweep *sweep, uint64_t va)
{
    const struct ps_code *code = ps_analysis_part_at(sweep->binary->analysis, va)->code;
    return code ? ps_code_traits(code, va - sweep->binary->image->base) : 0;
}

static bool is_sampled(const struct sweep *sweep, uint64_t va)
{
    const struct ps_hot_symbol *symbol = sweep->symbol;
    for (size_t i = sweep->next_site; i < symbol->site_count && symbol->sites[i]->va <= va; i++)
        if (symbol->sites[i]->va == va)
            return symbol->sites[i]->heat.self > 0;
    return false;
}

static bool is_entered(const struct sweep *sweep, uint64_t va)
{
    const uint8_t traits = traits_at(sweep, va);
    return ((traits & TARGET_TRAITS) && !(traits & PS_TRAIT_DATA)) || is_sampled(sweep, va);
}

// Bytes that nothing is known to reach must give way to a place that something does reach.
static bool is_plausible(const struct sweep *sweep, uint64_t va, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if ((traits_at(sweep, va + i) & PS_TRAIT_DATA) || is_entered(sweep, va + i))
            return false;
    return true;
}

// This and the next return how many bytes they took.
static size_t add_instruction(struct sweep *sweep, const uint8_t *bytes, size_t size, uint64_t va)
{
    struct ps_instruction instruction;
    sweep->is_reached =
        is_entered(sweep, va) || (sweep->is_reached && !(traits_at(sweep, va) & PS_TRAIT_DATA));
    if (!ps_decode(sweep->binary->decoder, bytes, size, va, &instruction) ||
        !(sweep->is_reached || is_plausible(sweep, va, instruction.length)) ||
        !ps_disassemble(sweep->binary->disassembler, bytes, size, va, &sweep->text))
        return 0;
    add_entry(sweep, va, instruction.length, name_operand(sweep, &instruction));
    const enum ps_operation operation = instruction.operation;
    sweep->is_reached &= operation != PS_OP_JUMP && operation != PS_OP_RETURN && operation != PS_OP_HALT;
    return instruction.length;
}

static size_t add_data(struct sweep *sweep, const uint8_t *bytes, size_t size, uint64_t va)
{
    size_t length = 1;
    while (length < PS_MIN(size, DATA_ROW_BYTES) && !is_entered(sweep, va + length) &&
           (traits_at(sweep, va + length) & (PS_TRAIT_DATA | PS_TRAIT_INSTRUCTION)) != PS_TRAIT_INSTRUCTION)
        length++;
    ps_disassemble_data(sweep->binary->disassembler, bytes, length, &sweep->text);
    add_entry(sweep, va, length, false);
    sweep->is_reached = false;
    return length;
}

static void add_range(struct sweep *sweep, struct ps_range range)
{
    range.start = PS_MAX(range.start, sweep->end);
    if (range.start >= range.end || !ps_image_is_code(sweep->binary->image, range.start))
        return;
    add_bare_sites(sweep, range.start ? range.start - 1 : 0);
    // A list may end a function inside its last instruction.
    const size_t size = (size_t)PS_MIN(range.end - range.start, PS_MAX_CODE_BYTES);
    struct ps_buffer scratch = {0};
    const struct ps_cursor code =
        ps_image_read(sweep->binary->image, range.start, size + PS_X86_LONGEST, &scratch);
    const size_t readable = ps_cursor_left(&code);
    const uint8_t *bytes = (const uint8_t *)scratch.bytes;
    const size_t end = PS_MIN(size, readable);
    sweep->is_reached = true;
    for (size_t at = 0; at < end;) {
        const size_t length = add_instruction(sweep, bytes + at, readable - at, range.start + at);
        at += length ? length : add_data(sweep, bytes + at, end - at, range.start + at);
    }
    ps_buffer_free(&scratch);
}

// Extents

static int compare_ranges(const void *left, const void *right)
{
    return PS_COMPARE(((const struct ps_range *)left)->start, ((const struct ps_range *)right)->start);
}

// Returns the extent that the image gives the code at `va`, or an empty one if the stream gave it one.
static struct ps_range guess_range(const struct sweep *sweep, uint64_t va)
{
    if (is_in_pieces(sweep->symbol, va))
        return (struct ps_range){0};
    const struct ps_functions *table = &ps_analysis_part_at(sweep->binary->analysis, va)->functions;
    const struct ps_function *function = ps_functions_at(table, va);
    if (!function)
        return (struct ps_range){va, va + is_sampled(sweep, va)};
    struct ps_range range = {function->start, ps_functions_end(table, function)};
    const struct ps_label label = ps_label_parse(ps_text_of(sweep->symbol->info->label));
    if (label.has_start && range.start < label.start && label.start <= va)
        range.start = label.start;
    return range;
}

static void add_ranges(struct sweep *sweep)
{
    const struct ps_hot_symbol *symbol = sweep->symbol;
    const struct ps_label label = ps_label_parse(ps_text_of(symbol->info->label));
    struct ps_range *ranges = ps_alloc(symbol->info->piece_count + symbol->site_count + 1, sizeof *ranges);
    size_t count = 0;
    for (size_t i = 0; i < symbol->info->piece_count; i++)
        ranges[count++] = symbol->info->pieces[i];
    for (size_t i = 0; i < symbol->site_count; i++)
        ranges[count++] = guess_range(sweep, symbol->sites[i]->va);
    if (label.has_start)
        ranges[count++] = guess_range(sweep, label.start);
    ps_sort(ranges, count, sizeof *ranges, compare_ranges);
    for (size_t i = 0; i < count; i++)
        add_range(sweep, ranges[i]);
    free(ranges);
}

void ps_listing_make(struct ps_listing *listing, const struct ps_profile *profile,
                     const struct ps_hot_symbol *symbol, const struct ps_binary *binary)
{
    struct sweep sweep = {.listing = listing, .profile = profile, .symbol = symbol, .binary = binary};
    if (binary->image)
        add_ranges(&sweep);
    add_bare_sites(&sweep, UINT64_MAX);
    ps_buffer_free(&sweep.text);
}

void ps_listing_free(struct ps_listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i].text);
    free(listing->entries);
}
