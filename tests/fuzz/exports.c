// Fuzzes the readers of Ghidra's exports. The input's parts are the functions file and the annotate file.
#include "fuzz.h"

#include "profstream/symbols/ghidra_exports.h"

void fuzz(struct ps_text bytes, unsigned knobs)
{
    struct ps_input input;
    struct ps_error error = {0};
    struct ps_functions table = {0};
    struct ps_sha256 sha256;
    ps_input_open_memory(&input, "game.functions.jsonl", fuzz_part(&bytes));
    fuzz_explained(ps_exports_read_functions(&input, &table, &sha256, &error), &error);
    if (bytes.length > 0) {
        const char *also_id = fuzz_choose(&knobs, 2) ? NULL : "lantern-v2";
        fuzz_write_file("game.annotate.jsonl", bytes);
        fuzz_explained(ps_exports_annotate(input.name, also_id, &table, &error), &error);
    }
    fuzz_check_functions(&table);
    ps_functions_free(&table);
    ps_input_close(&input);
}
