// bigimage KIND CODE_BYTES IMAGE_BYTES FILE: write a PE32 image, and print each function's
// start, size and name. The kind `game` is code in the manner of Microsoft's compiler, with a function
// every 280 bytes or so. The others are degenerate, and list nothing: returns, calls, random, switches,
// jumps.
#include "profstream/base/alloc.h"
#include "random.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { BASE = 0x400000, PAGE = 0x1000, FUNCTION_BYTES = 280, SLOTS = 256, LONGEST_STATEMENT = 24, CASES = 6 };

// File offsets are RVAs too, as in a dump.
static struct {
    uint8_t *bytes;
    uint32_t at, code_end, size;
    uint32_t *starts, function_count;
    uint64_t seed;
} image;

#define EMIT(text) emit(text, sizeof(text) - 1)

static void emit(const char *bytes, size_t count)
{
    memcpy(image.bytes + image.at, bytes, count);
    image.at += (uint32_t)count;
}

static void emit_word(uint32_t word)
{
    for (int shift = 0; shift < 32; shift += 8)
        image.bytes[image.at++] = (uint8_t)(word >> shift);
}

static void emit_transfer(uint8_t opcode, uint32_t target)
{
    image.bytes[image.at++] = opcode;
    emit_word(target - image.at - 4);
}

static uint32_t below(uint32_t bound)
{
    return (uint32_t)random_below(&image.seed, bound);
}

// One function in four is virtual, and no call names it.
static uint32_t any_function(bool is_virtual)
{
    return image.starts[below(image.function_count / 4) * 4 + (is_virtual ? 3 : below(3))];
}

static void emit_statement(void)
{
    const uint32_t choice = below(16);
    if (choice < 3) {
        EMIT("\x8d\x44\x24\x10\x50\x8b\xce"); // lea, push, mov
        emit_transfer(0xe8, any_function(false));
    } else if (choice == 3) {
        EMIT("\x8b\x06\x57\x8b\xce\xff\x50\x08"); // a virtual call
    } else if (choice == 4) {
        EMIT("\x6a\x01\xff\x15"); // a call to a lost import
        emit_word(BASE + image.code_end + 4 * below(SLOTS));
    } else if (choice < 9) {
        EMIT("\x8b\x46\x0c\x85\xc0\x74\x06\x89\x87\x24\x01\x00\x00"); // if (a) b = a
    } else if (choice == 9) {
        EMIT("\x33\xc9\x03\x04\x8f\x41\x3b\xcb\x7c\xf8"); // a loop
    } else if (choice < 13) {
        EMIT("\xd9\x46\x10\xd8\x4f\x14\xd8\x44\x24\x08\xd9\x5e\x18"); // x87 arithmetic
    } else {
        EMIT("\x8b\x54\x24\x14\xc1\xe2\x02\x89\x15"); // a store to a variable
        emit_word(BASE + image.code_end + PAGE + 4 * below(PAGE));
    }
}

// The table is at `table`, and the cases follow the jump.
static void emit_switch(uint32_t table)
{
    EMIT("\x83\xf8\x05\x77\x0d\xff\x24\x85");
    emit_word(BASE + table);
    const uint32_t first = image.at;
    image.at = table;
    for (uint32_t i = 0; i < CASES; i++)
        emit_word(BASE + first + i);
    image.at = first;
    EMIT("\x40\x41\x42\x43\x46\x47");
}

static void emit_function(uint32_t start, uint32_t next)
{
    const bool has_switch = next - start > 128 && below(10) == 0;
    const uint32_t table = next - 4 * (CASES + 1);
    image.at = start;
    EMIT("\x83\xec\x20\x56\x57\x8b\xf1");
    if (has_switch)
        emit_switch(table);
    while (image.at + LONGEST_STATEMENT < (has_switch ? table : next))
        emit_statement();
    EMIT("\x5f\x5e\x83\xc4\x20");
    if (below(12) == 0)
        emit_transfer(0xe9, any_function(false));
    else
        EMIT("\xc3");
    printf("%x %u CGameObject%u::Update\n", BASE + start, image.at - start, start);
}

static void make_game(void)
{
    const uint32_t count = image.function_count = (image.code_end - PAGE) / FUNCTION_BYTES;
    image.starts = ps_alloc(count + 1, sizeof *image.starts);
    for (uint32_t i = 0; i < count; i++)
        image.starts[i] = (PAGE + i * FUNCTION_BYTES + (i ? below(FUNCTION_BYTES - 64) : 0)) / 16 * 16;
    image.starts[count] = image.code_end;
    for (uint32_t i = 0; i < count; i++)
        emit_function(image.starts[i], image.starts[i + 1]);
    // Virtual tables, and then data of any value.
    image.at = image.code_end + 4 * SLOTS;
    for (uint32_t i = 3; i < count; i += 4)
        emit_word(BASE + image.starts[i]);
    while (image.at < image.size)
        emit_word((uint32_t)random_any_width(&image.seed));
    free(image.starts);
}

static void make_returns(void)
{
    memset(image.bytes + PAGE, 0xc3, image.code_end - PAGE);
}

static void make_calls(void)
{
    memset(image.bytes + PAGE, 0xe8, image.code_end - PAGE);
}

static void make_random(void)
{
    while (image.at < image.size)
        emit_word((uint32_t)random_next(&image.seed));
}

// Each switch has 4,096 cases all over the code, and their tables overlap.
static void make_switches(void)
{
    while (image.at + 16 < image.code_end) {
        EMIT("\x3d\xff\x0f\x00\x00\x77\x07\xff\x24\x85");
        emit_word(BASE + image.code_end + 4 * below((image.size - image.code_end) / 4));
        EMIT("\xc3\xcc");
    }
    for (image.at = image.code_end; image.at < image.size;)
        emit_word(BASE + PAGE + 16 * below((image.code_end - PAGE) / 16));
}

// One chain of jumps, backward through all the code.
static void make_jumps(void)
{
    for (uint32_t at = PAGE; at < image.code_end; at += 16) {
        image.at = at;
        emit_transfer(0xe9, at > PAGE ? at - 16 : image.code_end - 16);
    }
}

static void put(uint32_t at, uint32_t word)
{
    image.at = at;
    emit_word(word);
}

static void put_section(uint32_t at, const char *name, uint32_t start, uint32_t end, uint32_t flags)
{
    image.at = at;
    emit(name, strlen(name));
    for (image.at = at + 8; image.at < at + 24;) {
        emit_word(end - start);
        emit_word(start);
    }
    put(at + 36, flags);
}

static void put_headers(void)
{
    enum { SIGNATURE = 0x40, OPTIONAL = SIGNATURE + 24, OPTIONAL_BYTES = 224 };
    memset(image.bytes, 0, PAGE);
    put(0, 0x5a4d);
    put(0x3c, SIGNATURE);
    put(SIGNATURE, 0x4550);
    put(SIGNATURE + 4, 2 << 16 | 0x14c);
    put(SIGNATURE + 20, 0x103 << 16 | OPTIONAL_BYTES);
    put(OPTIONAL, 0x10b);
    put(OPTIONAL + 16, PAGE); // the entry
    put(OPTIONAL + 28, BASE);
    put(OPTIONAL + 32, PAGE); // the alignments
    put(OPTIONAL + 36, PAGE);
    put(OPTIONAL + 56, image.size);
    put(OPTIONAL + 60, PAGE);
    put(OPTIONAL + 92, 16); // the directories, all empty
    put_section(OPTIONAL + OPTIONAL_BYTES, ".text", PAGE, image.code_end, 0x60000020);
    put_section(OPTIONAL + OPTIONAL_BYTES + 40, ".data", image.code_end, image.size, 0xc0000040);
}

static const struct {
    const char *name;
    void (*make)(void);
} kinds[] = {{"game", make_game},     {"returns", make_returns},   {"calls", make_calls},
             {"random", make_random}, {"switches", make_switches}, {"jumps", make_jumps}};

static uint32_t whole_pages(const char *bytes)
{
    return ((uint32_t)strtoul(bytes, NULL, 0) + PAGE - 1) / PAGE * PAGE;
}

int main(int argc, char **argv)
{
    size_t kind = 0;
    while (argc == 5 && kind < PS_COUNT(kinds) && strcmp(argv[1], kinds[kind].name) != 0)
        kind++;
    if (argc != 5 || kind == PS_COUNT(kinds) || whole_pages(argv[2]) == 0 ||
        whole_pages(argv[3]) / 2 < whole_pages(argv[2]) + PAGE) {
        fputs("usage: bigimage KIND CODE_BYTES IMAGE_BYTES FILE, with under half of it code\n", stderr);
        return 2;
    }
    image.at = PAGE;
    image.code_end = PAGE + whole_pages(argv[2]);
    image.size = whole_pages(argv[3]);
    image.bytes = memset(ps_alloc(image.size, 1), 0xcc, image.size);
    kinds[kind].make();
    put_headers();
    FILE *file = fopen(argv[4], "wb");
    const bool written = file && fwrite(image.bytes, image.size, 1, file) == 1;
    const bool ok = file && fclose(file) == 0 && written;
    if (!ok)
        perror(argv[4]);
    free(image.bytes);
    return !ok;
}
