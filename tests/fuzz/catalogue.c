// Fuzzes the catalogue's reader. The input's parts are builds.tsv and images.tsv.
#include "fuzz.h"

#include "profstream/image/catalogue.h"

void fuzz(struct ps_text bytes, unsigned knobs)
{
    struct ps_error error = {0};
    fuzz_write_file("builds.tsv", fuzz_part(&bytes));
    fuzz_write_file("images.tsv", bytes);
    struct ps_catalogue *catalogue = ps_catalogue_open(".", &error);
    if (!fuzz_explained(catalogue, &error))
        return;
    struct ps_sha256 exe = {0};
    memset(exe.hex, "abcd"[fuzz_choose(&knobs, 4)], sizeof exe.hex - 1);
    struct ps_dump dump;
    if (fuzz_explained(ps_catalogue_find(catalogue, &exe, &dump, &error), &error))
        REQUIRE(*dump.build && *dump.layout && *dump.image_id && strlen(dump.sha256.hex) == 64);
    ps_catalogue_destroy(catalogue);
}
