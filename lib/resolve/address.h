// What is at an address of the captured process: its module's file, its function, and its stack frame.
#ifndef PROFSTREAM_RESOLVE_ADDRESS_H
#define PROFSTREAM_RESOLVE_ADDRESS_H

#include "address_space.h"
#include "profstream/unwind/candidate.h"

struct ps_address {
    struct ps_candidate candidate; // first, so that a candidate leads back here
    struct ps_module_file *file;   // or NULL
    struct ps_jit_function *jit;   // that holds it, or NULL
    bool is_shown;                 // its module's functions appear in stacks
};

static inline const struct ps_address *ps_address_of(const struct ps_candidate *candidate)
{
    return (const struct ps_address *)candidate;
}

static inline bool ps_address_has_function(const struct ps_address *address)
{
    return address->candidate.function || address->jit;
}

// What one thread needs to describe addresses. Set `space` and `failure.warn`, and zero the rest.
struct ps_address_reader {
    struct ps_address_space *space;
    struct ps_module_cache **modules; // the unwinder's view of each file, by id; NULL until it is met
    size_t module_count, module_capacity;
    struct ps_decoder *decoders[2]; // of 32 and of 64 bits

    // The unwinder's callback cannot fail, so a failure waits here for ps_address_reader_check.
    struct ps_error failure;
    bool has_failed;
};

void ps_address_reader_free(struct ps_address_reader *reader);

// Fails if a call since the last check could not read an image, or met a limit.
bool ps_address_reader_check(struct ps_address_reader *reader, struct ps_error *error);

// Describes an IP or a return address in any module, analysing that module if need be.
struct ps_address ps_describe_address(struct ps_address_reader *reader, uint64_t address, bool is_ip);

// Describes a sample's own IP. `module` is the sample's module field, decoded.
struct ps_address ps_describe_leaf(struct ps_address_reader *reader, const struct ps_sample *sample,
                                   struct ps_text module);

// Returns the named import that is the only way out of its module for the call before `site`, or NULL.
const struct ps_import *ps_called_import(const struct ps_address *site);

// Returns where the function that an import leads to starts in the process, or 0 if no module's file has it.
uint64_t ps_find_export(struct ps_address_reader *reader, const struct ps_import *import);

// Says whether a word is a return address in a module that is shown. This analyses nothing.
bool ps_is_return(struct ps_address_reader *reader, uint64_t word);

// Says whether a thread whose IP is here is known to be blocked.
bool ps_address_is_wait(const struct ps_address *address);

#endif
