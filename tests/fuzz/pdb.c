// Fuzzes the reader of PDBs. The input's parts stand for what llvm-pdbutil prints each time that it is run.
#include "fuzz.h"

#include "../../lib/symbols/pdb.h"
#include "profstream/image/match.h"

static struct ps_text answers;

// The linker sends the library's calls here.
bool __wrap_ps_process_run(const char *const *arguments, struct ps_text input, struct ps_buffer *output,
                           struct ps_error *error)
{
    (void)arguments, (void)input, (void)error;
    ps_buffer_add(output, fuzz_part(&answers));
    return true;
}

void fuzz(struct ps_text bytes, unsigned knobs)
{
    (void)knobs;
    struct ps_error error = {0};
    struct ps_image *image = ps_image_open("pdb/game.exe", &error);
    REQUIRE(image);
    const struct ps_identity identity = ps_image_identity(image);
    char *id = ps_text_copy(ps_identity_value(identity.text, "codeview"));
    struct ps_functions table = {0};
    answers = bytes;
    if (fuzz_explained(ps_pdb_read(&table, "pdb/game.pdb", image, id, &error), &error))
        fuzz_check_functions(&table);
    ps_functions_free(&table);
    free(id);
    ps_image_destroy(image);
}
