// Reading .pdata, and undoing the prologues that its unwind codes describe.
#include "pdata.h"

#include "format.h"
#include "profstream/base/alloc.h"

enum {
    DIRECTORY_EXCEPTION = 3,
    ENTRY_BYTES = 12,
    LONGEST_INFO = 4 + 256 * 2 + ENTRY_BYTES,
    LONGEST_CHAIN = 32,
    FLAG_IS_CHAINED = 4 << 3,
    RBP = 5,
};

enum operation {
    PUSH_NONVOL,
    ALLOC_LARGE,
    ALLOC_SMALL,
    SET_FPREG,
    SAVE_NONVOL,
    SAVE_NONVOL_FAR,
    EPILOG,
    SPARE,
    SAVE_XMM128,
    SAVE_XMM128_FAR,
    PUSH_MACHFRAME,
};

struct entry {
    uint32_t start, end, info;
};

// What the codes that were undone so far add up to. Places are counted from the stack pointer as it would be
// with no alloca.
struct frame {
    int64_t size;
    int64_t base; // where the offsets of saved registers start
    uint8_t frame_register;
    int64_t frame_register_at;
    bool has_saved_rbp, is_interrupted;
    int64_t saved_rbp_at;
};

static struct entry read_entry(struct ps_cursor *cursor)
{
    struct entry entry;
    entry.start = ps_cursor_u32(cursor);
    entry.end = ps_cursor_u32(cursor);
    entry.info = ps_cursor_u32(cursor);
    return entry;
}

void ps_pdata_index(struct ps_image *image)
{
    const struct ps_pe_directory *directory = &image->file->pe.directories[DIRECTORY_EXCEPTION];
    if (image->bits != 64 || !directory->rva)
        return;
    struct ps_buffer scratch = {0};
    struct ps_cursor table = ps_image_read(image, image->base + directory->rva, directory->size, &scratch);
    image->records = ps_alloc(table.size / ENTRY_BYTES, sizeof *image->records);
    while (ps_cursor_left(&table) >= ENTRY_BYTES) {
        const uint32_t place = directory->rva + (uint32_t)table.at;
        const struct entry entry = read_entry(&table);
        if (entry.end > entry.start)
            image->records[image->record_count++] = (struct ps_unwind_record){entry.start, place};
    }
    image->file->has_pdata = image->record_count > 0;
    ps_buffer_free(&scratch);
}

static struct entry entry_at(struct ps_pdata *pdata, size_t record)
{
    const struct ps_image *image = pdata->image;
    struct ps_cursor cursor =
        ps_image_read_near(image, image->base + image->records[record].place, ENTRY_BYTES, &pdata->entries);
    return read_entry(&cursor);
}

static struct ps_cursor read_at(struct ps_pdata *pdata, uint32_t rva, size_t size)
{
    return ps_image_read_near(pdata->image, pdata->image->base + rva, size, &pdata->codes);
}

// Reads the slots that follow an operation's first, and returns the size or the offset that it states.
static int64_t read_operand(struct ps_cursor *codes, enum operation operation, uint8_t detail,
                            uint8_t version)
{
    switch (operation) {
    case ALLOC_SMALL:
        return detail * 8 + 8;
    case ALLOC_LARGE:
        return detail ? ps_cursor_u32(codes) : ps_cursor_u16(codes) * 8U;
    case SAVE_NONVOL:
    case SAVE_XMM128:
        return ps_cursor_u16(codes) * 8;
    case SAVE_NONVOL_FAR:
    case SAVE_XMM128_FAR:
    case SPARE:
        return ps_cursor_u32(codes);
    case EPILOG:
        // Version 1 had another operation here, which took two slots.
        return version == 1 ? ps_cursor_u16(codes) : 0;
    default:
        codes->failed |= operation > PUSH_MACHFRAME;
        return 0;
    }
}

static void undo(struct frame *frame, enum operation operation, uint8_t detail, int64_t operand,
                 uint8_t frame_field)
{
    if (operation == ALLOC_SMALL || operation == ALLOC_LARGE) {
        frame->size += operand;
    } else if (operation == SET_FPREG) {
        frame->frame_register = frame_field & 15;
        frame->base = frame->size;
        frame->frame_register_at = frame->size + 16 * (frame_field >> 4);
    } else if (operation == PUSH_MACHFRAME) {
        frame->is_interrupted = true;
    }
    const bool is_move = operation == SAVE_NONVOL || operation == SAVE_NONVOL_FAR;
    if (detail == RBP && (is_move || operation == PUSH_NONVOL)) {
        frame->has_saved_rbp = true;
        frame->saved_rbp_at = is_move ? frame->base + operand : frame->size;
    }
    if (operation == PUSH_NONVOL)
        frame->size += 8;
}

// Undoes the codes of `*entry` that had run by `offset`. If the entry is chained, replaces it with its
// parent, and otherwise zeroes it. Returns false if the codes are damaged.
static bool undo_entry(struct ps_pdata *pdata, struct entry *entry, uint64_t offset, struct frame *frame)
{
    // An odd address is that of another entry, whose codes this one shares.
    if (entry->info & 1) {
        struct ps_cursor shared = read_at(pdata, entry->info - 1, ENTRY_BYTES);
        *entry = read_entry(&shared);
        return !shared.failed;
    }
    struct ps_cursor info = read_at(pdata, entry->info, LONGEST_INFO);
    const uint8_t flags = ps_cursor_u8(&info), version = flags & 7, prologue_bytes = ps_cursor_u8(&info);
    const size_t slot_count = ps_cursor_u8(&info);
    const uint8_t frame_field = ps_cursor_u8(&info);
    struct ps_cursor codes = ps_cursor_of(ps_cursor_take(&info, slot_count * 2), slot_count * 2);
    while (ps_cursor_left(&codes) > 0) {
        const uint8_t ends_at = ps_cursor_u8(&codes), packed = ps_cursor_u8(&codes);
        const int64_t operand = read_operand(&codes, packed & 15, packed >> 4, version);
        if (offset >= prologue_bytes || ends_at <= offset)
            undo(frame, packed & 15, packed >> 4, operand, frame_field);
    }
    *entry = (struct entry){0};
    if (flags & FLAG_IS_CHAINED) {
        ps_cursor_take(&info, slot_count % 2 * 2);
        *entry = read_entry(&info);
    }
    return !info.failed && !codes.failed && (version == 1 || version == 2);
}

static struct ps_frame_rule rule_of(const struct frame *frame)
{
    if (frame->is_interrupted)
        return (struct ps_frame_rule){.kind = PS_RULE_DISPATCHER};
    if (frame->size > PS_MAX_FRAME_BYTES || frame->saved_rbp_at > PS_MAX_FRAME_BYTES)
        return (struct ps_frame_rule){0};
    struct ps_frame_rule rule = {
        .kind = PS_RULE_CALLER,
        .has_fp = frame->frame_register == RBP,
        .above_fp = (int32_t)(frame->size - frame->frame_register_at),
        .callers_fp = frame->has_saved_rbp ? PS_FP_ON_STACK : PS_FP_IN_REGISTER,
        .callers_fp_at = (int32_t)(frame->saved_rbp_at - frame->size),
    };
    // Only a function with a frame register may move the stack pointer after its prologue.
    if (!frame->frame_register)
        ps_frame_rule_set_height(&rule, (uint32_t)frame->size);
    return rule;
}

struct ps_frame_rule ps_pdata_rule(struct ps_pdata *pdata, size_t record, uint64_t va)
{
    const uint64_t rva = va - pdata->image->base;
    struct entry entry = entry_at(pdata, record);
    struct frame frame = {0};
    if (rva >= entry.end)
        return (struct ps_frame_rule){0};
    // A parent's prologue has run in full.
    uint64_t offset = rva - entry.start;
    for (int links = 0; links < LONGEST_CHAIN && undo_entry(pdata, &entry, offset, &frame); links++) {
        if (!entry.info)
            return rule_of(&frame);
        offset = UINT64_MAX;
    }
    return (struct ps_frame_rule){0};
}

// Returns the entry that this one is chained to or shares its codes with. Its `info` is 0 if there is none.
static struct entry parent_of(struct ps_pdata *pdata, struct entry entry)
{
    return undo_entry(pdata, &entry, 0, &(struct frame){0}) ? entry : (struct entry){0};
}

// A chained entry describes a further part of a function, which may lie anywhere.
static uint32_t function_start_of(struct ps_pdata *pdata, struct entry entry)
{
    for (int links = 0; links < LONGEST_CHAIN; links++) {
        const struct entry parent = parent_of(pdata, entry);
        if (!parent.info)
            break;
        entry = parent;
    }
    return entry.start;
}

uint32_t ps_pdata_function_size(struct ps_pdata *pdata, size_t record)
{
    struct entry function = entry_at(pdata, record);
    if (function.end <= function.start || function_start_of(pdata, function) != function.start)
        return 0;
    while (++record < pdata->image->record_count) {
        const struct entry next = entry_at(pdata, record);
        if (next.start != function.end || next.end <= next.start ||
            function_start_of(pdata, next) != function.start)
            break;
        function.end = next.end;
    }
    return function.end - function.start;
}
