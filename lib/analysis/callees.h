// What a call does to its caller's stack, as the callee's code shows.
#ifndef PROFSTREAM_ANALYSIS_CALLEES_H
#define PROFSTREAM_ANALYSIS_CALLEES_H

#include "code_reader.h"
#include "profstream/analysis/analysis.h"
#include "profstream/base/map.h"

enum ps_callee_kind {
    PS_CALLEE_UNKNOWN,  // it may remove any arguments, or never return
    PS_CALLEE_RETURNS,  // and removes `bytes` of arguments
    PS_CALLEE_PROLOGUE, // like __SEH_prolog: it builds its caller's frame on ebp, and pushes `bytes`
    PS_CALLEE_EPILOGUE, // like __SEH_epilog: it takes that frame down
    PS_CALLEE_PROBE,    // like __chkstk: it reserves as many bytes as eax says
    PS_CALLEE_ALLOCA,   // the same, after it has rounded eax up
};

struct ps_callee {
    enum ps_callee_kind kind;
    uint32_t bytes;
    bool reserves; // a prologue also reserves as many bytes as its caller's first push says
};

// The members are borrowed, except for the map, which remembers the answers, and the reader's window.
struct ps_callees {
    const struct ps_analysis *analysis;
    struct ps_code_reader reader;
    struct ps_map *known;
};

struct ps_callees ps_callees_start(const struct ps_analysis *analysis, struct ps_decoder *decoder);
void ps_callees_free(struct ps_callees *callees);

// Describes the code at `va`, or the import whose pointer is at `slot`.
struct ps_callee ps_callee_at(struct ps_callees *callees, uint64_t va);
struct ps_callee ps_callee_behind(const struct ps_callees *callees, uint64_t slot);

#endif
