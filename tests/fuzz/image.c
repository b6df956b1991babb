// Fuzzes the PE reader or the ELF reader, as FUZZ_VARIANT says, and at times discovery on what they read.
#include "fuzz.h"

void fuzz(struct ps_text bytes, unsigned knobs)
{
    const bool is_pe = ps_text_is(ps_text_of(getenv("FUZZ_VARIANT")), "pe");
    struct ps_image *image = ps_text_starts(bytes, is_pe ? "MZ" : "\177ELF") ? fuzz_open_image(bytes) : NULL;
    if (image && fuzz_choose(&knobs, 4) == 0)
        fuzz_discover(image, &(struct ps_functions){0});
    ps_image_destroy(image);
}
