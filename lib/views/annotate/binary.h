// The files that hold the code of a profile's images.
#ifndef PROFSTREAM_VIEWS_ANNOTATE_BINARY_H
#define PROFSTREAM_VIEWS_ANNOTATE_BINARY_H

#include "profile.h"
#include "profstream/analysis/analysis.h"
#include "profstream/symbols/inventory.h"
#include "profstream/views/annotate/annotate.h"
#include "profstream/x86/decode.h"

// Zeroed, it is an image whose code is not at hand.
struct ps_binary {
    struct ps_image *image;
    struct ps_sha256 sha256;

    // For assembly alone.
    struct ps_analysis *analysis;
    struct ps_functions sampled; // the pieces that the stream names
    struct ps_decoder *decoder;
    struct ps_disassembler *disassembler;
};

// Gives each of the options' images to the claim that it meets; `binaries` has one for each claim. Fails on
// an image that cannot be read, or that the stream shows to be another.
bool ps_binaries_assign(struct ps_binary *binaries, const struct ps_profile *profile,
                        const struct ps_annotate_options *options, struct ps_error *error);

// Opens the claim's own path, unless it was given an image. With neither, it warns. On failure the binary
// has no image.
bool ps_binary_open(struct ps_binary *binary, const struct ps_stream_image *claim, struct ps_error *error);

// Readies an open binary for listing.
bool ps_binary_study(struct ps_binary *binary, const struct ps_profile *profile, uint32_t claim,
                     const struct ps_annotate_options *options, struct ps_error *error);

void ps_binary_free(struct ps_binary *binary);

#endif
