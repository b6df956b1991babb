// A candidate is an address that may be a frame of the stack: an IP, or a word that may be a return address.
#ifndef PROFSTREAM_UNWIND_CANDIDATE_H
#define PROFSTREAM_UNWIND_CANDIDATE_H

#include "profstream/unwind/module_cache.h"

// The size of a stack frame, in bytes, as far as a search without offsets can use it.
struct ps_frame_size {
    uint32_t most;  // that can lie between the stack pointer and the function's return address
    uint32_t least; // the same
    uint16_t loose; // how much of it was reserved and not pushed: only there can stale words survive
    bool is_known;
};

// Zeroed, it is an address of which nothing is known.
struct ps_candidate {
    uint64_t va;                       // at the image's preferred base, if there is an image
    struct ps_function_node *function; // that holds it, or NULL

    // The call before a return address. Its reach is NULL if the code was not decoded.
    struct ps_call call;
    const struct ps_function_node *first_callee; // of that reach, or NULL
    struct ps_function_node *callee; // or NULL. Chain: in another module. Classic: of a direct call
    bool has_one_callee;             // the reach holds nothing but the first
    bool has_pointer;                // as the reach has
    bool is_taken;                   // as the function is
    bool may_be_pointer;             // it is also the start of a function whose address is taken
    bool calls_back;                 // it calls an import whose job is to call the program
    bool enters_program;             // it calls a function of another searched module, but which is unknown
    bool follows_no_call;            // so it is no return address
    bool never_returns; // it is generated code that ends in a jump, as an interpreter or a trace does
    uint8_t word_bytes;

    // The function's frame at this address.
    struct ps_frame_size size;
    struct ps_removal removes, expects; // as in struct ps_stack_frame
    struct ps_frame_rule rule;
    bool is_thread_start; // the system starts every thread in this function

    struct ps_foreign foreign;               // its module and name, for matching it to an import
    const struct ps_section *target_section; // classic: of a direct call
};

// Describes the instruction at `va`, where a thread stopped or was interrupted.
struct ps_candidate ps_candidate_of_ip(struct ps_module_cache *module, uint64_t va);

// Describes `va` as a return address.
struct ps_candidate ps_candidate_of_return(struct ps_module_cache *module, uint64_t va);

// Describes an address in a function that a JIT compiler made, whose code we do not have.
struct ps_candidate ps_candidate_of_jit(uint64_t address, uint32_t bits);

// Says whether the bytes before `va` look like a call. This needs no analysis of the image.
bool ps_may_follow_call(const struct ps_image *image, uint64_t va);

// Says whether the candidate's call, which has a reach, can lead to any function whose address is taken.
static inline bool ps_call_goes_anywhere(const struct ps_candidate *site)
{
    const struct ps_reach *reach = site->call.reach;
    return reach->has_pointer || reach->has_slot || reach->import_count;
}

// Returns a hash of all that unwinding reads of an IP, so that IPs with the same frame can share a stack.
uint64_t ps_candidate_hash(const struct ps_candidate *ip);

#endif
