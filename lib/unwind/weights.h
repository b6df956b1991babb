// The weights of the chain search. A chain scores the sum of its links and of its end, and the best one wins.
//
// A link joins a call site to the frame just inside it, and passes over the words between them as stale. One
// that the code proves is positive, because a stale word rarely fits by chance; one that the code only allows
// is near zero or below. The order of the weights follows from their reasons. Their sizes were set on seven
// programs of unlike kinds and compilers.
#ifndef PROFSTREAM_UNWIND_WEIGHTS_H
#define PROFSTREAM_UNWIND_WEIGHTS_H

// clang-format off
enum ps_weight {
    // A link to a function of the program.
    PS_WEIGHT_DIRECT = 100,              // the call names it
    PS_WEIGHT_TAIL = 50,                 // the callee jumps to it, though perhaps not on the path taken
    PS_WEIGHT_SAME_ENTRY = 150,          // the call reads entry N of a table, and one has it at N: rare by chance
    PS_WEIGHT_POINTER = 10,              // an indirect call, and its address is taken, as are many others
    PS_WEIGHT_OTHER_ENTRY = -50,         // tables have it, but not at N; we may have misjudged where one starts
    PS_WEIGHT_KNOWN_CALLBACK = 50,       // the call is to an import whose job is to call back, such as qsort
    PS_WEIGHT_UNKNOWN = -300,            // the call leads into code that we cannot follow
    PS_WEIGHT_CALLBACK = -400,           // another import called back, which few do; such stale calls abound
    PS_WEIGHT_POINTER_CALLBACK = -500,   // a pointer led to a library, which called back: two guesses
    PS_WEIGHT_BROKEN = -100000000,       // nothing explains it: no run of stale frames, however long, pays for that

    // Added to a link through a pointer.
    PS_WEIGHT_AFTER_JUMP = -160,         // the pointer is the callee's, which jumps through it: one more guess
    PS_WEIGHT_JUMPED_TO = -80,           // no pointer leads to the function, only to one that jumps to it
    PS_WEIGHT_OTHER_CONVENTION = -600,   // it removes other arguments than the caller expects, which would crash

    // A link to an IP outside the program.
    PS_WEIGHT_IMPORT_NAMED = 200,        // the import is the very function that the IP is in
    PS_WEIGHT_IMPORT = 100,              // it is of the IP's module, or of one that is built on it
    PS_WEIGHT_IMPORT_ELSEWHERE = -350,   // it has no reason to enter the IP's module
    PS_WEIGHT_SLOT = 50,                 // a call through a fixed pointer is most often a lost import
    PS_WEIGHT_POINTER_OUTSIDE = -30,     // most pointers lead to the program's own code
    PS_WEIGHT_WITH_COPY = 150,           // a callee that aligns its stack copied the word; stale ones rarely pair
    PS_WEIGHT_WORD_OUTSIDE = -25,        // for each word passed over: most library frames are small
    PS_WEIGHT_MOST_WORDS_OUTSIDE = -125, // but some are very large

    // For the words that a link passes over, which must lie in the inner function's frame. These shrink the
    // worth of a proven link and never make it a cost, so that odd code cannot lose its callers to them.
    PS_WEIGHT_PASSED_CALL = -30,         // for each that its neighbour can call, and so may be a true frame
    PS_WEIGHT_UNFIT_CALL = -120,         // the same, where such frames could not have fitted in there
    PS_WEIGHT_OVERFULL = -300,           // they outnumber the places where a stale word can survive

    // For the outermost frame. Where the thread's start is known, to reach it is worth a broken link.
    PS_WEIGHT_ROOT = -3 * PS_WEIGHT_BROKEN,
    // Otherwise the last word is, if two links lead up to it: little that is stale lies past a thread's first frame.
    PS_WEIGHT_LAST_WORD = -PS_WEIGHT_BROKEN - 150,
    PS_WEIGHT_LIKELY_ROOT = 100,         // a pointer can lead here, as one does to every thread's first frame
    PS_WEIGHT_LAST_WORD_SEEN = 600,      // a scan that hit its limit may end on a stale word: worth one callback

    PS_WEIGHT_CLOSE_MARGIN = 45,         // a link is a close guess if another scores within this much of it
};
// clang-format on

#endif
