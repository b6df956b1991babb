// The weights of the chain search. A chain scores the sum of its links and of its end, and the best one wins.
//
// A link joins a call site to the frame just inside it. One that the code proves is positive, because a stale
// word rarely fits by chance; one that the code only allows is near zero or below.
#ifndef PROFSTREAM_RESOLVE_WEIGHTS_H
#define PROFSTREAM_RESOLVE_WEIGHTS_H

enum ps_weight {
    // To a function of the program.
    PS_WEIGHT_DIRECT = 100, // the call names it
    PS_WEIGHT_TAIL = 80,    // the callee jumps to it, though perhaps not on the path taken
    PS_WEIGHT_POINTER = 10, // an indirect call, and its address is taken: possible, but so are many others
    PS_WEIGHT_TAIL_POINTER = -150, // the callee ends in an indirect jump: two guesses in one link
    PS_WEIGHT_UNKNOWN = -300,  // the call leads into code that we cannot follow, so anything may be inside
    PS_WEIGHT_MISREAD = -390,  // the register called was loaded with an import, but perhaps on another path
    PS_WEIGHT_CALLBACK = -400, // an import called back, which few do; stale import calls lie everywhere
    PS_WEIGHT_BROKEN = -2500,  // nothing explains the link; taken only to reach the thread's start

    // To an IP outside the program.
    PS_WEIGHT_IMPORT_NAMED = 200,          // the import is the very function that the IP is in
    PS_WEIGHT_IMPORT_HERE = 110,           // it is of the IP's module
    PS_WEIGHT_IMPORT_ABOVE = 100,          // it is of a module that is built on the IP's
    PS_WEIGHT_IMPORT_ELSEWHERE = -350,     // it has no reason to enter the IP's module
    PS_WEIGHT_SLOT = 50,                   // a call through a fixed pointer is most often a lost import
    PS_WEIGHT_POINTER_OUTSIDE = -30,       // most pointers lead to the program's own code
    PS_WEIGHT_TAIL_POINTER_OUTSIDE = -200, // the same after a jump

    // For the outermost frame.
    PS_WEIGHT_ROOT = 4000,       // it is the thread's start function: worth one broken link, not two
    PS_WEIGHT_LIKELY_ROOT = 600, // the start is unknown, and a pointer can lead here: worth one callback
    PS_WEIGHT_LAST_WORD =
        600, // the start is unknown, and nothing stale can lie beyond a thread's first frame
    PS_WEIGHT_LAST_WORD_CUT_SHORT = 0, // x
};

#endif
