// Every limit on input, each well above real use. profstream(7) lists them for users.
#ifndef PROFSTREAM_BASE_LIMITS_H
#define PROFSTREAM_BASE_LIMITS_H

enum {
    PS_MAX_LINE_BYTES = 16 << 20,
    PS_MAX_WORDS = 65535, // of one sample
    PS_MAX_THREADS = 65536,
    PS_MAX_CAPTURES = 100000, // joined in one stream
    PS_MAX_MODULES = 4096,    // loaded at one time
    PS_MAX_CODE_RANGES = 4096,
    PS_MAX_GENERATED_ADDRESSES = 1000000, // that one capture describes
    PS_MAX_FUNCTIONS = 2000000,
    PS_MAX_NAME_BYTES = 65536,
    PS_MAX_TABLE_BYTES = 256 << 20, // of distinct names and rows, in a tool that counts them
    PS_MAX_FIFO_SECONDS = 2,        // to wait for the other end of a FIFO that stands for a file
    PS_MAX_PROCESS_SECONDS = 60,    // for which a program that we run may be silent
    PS_MAX_PROCESS_BYTES = 1 << 30, // written by a program that we run

    // The M2SAMPLE format's own bounds.
    PS_MAX_CAPTURE_THREADS = 4096,
    PS_MAX_CAPTURE_CODE_RANGES = 96,

    PS_MAX_IMAGES = 4096,        // named to one resolver
    PS_MAX_MODULE_FILES = 65536, // that it meets in all its input
    PS_MAX_IMPORTS = 262144,
    PS_MAX_FOLDER_FILES = 1000000,
    PS_MAX_SECTIONS = 4096,
    PS_MAX_CODE_BYTES = 512 << 20, // of code in one image
    PS_MAX_MARKS = 16000000,       // calls, jumps, returns and gaps in that code
    PS_MAX_DUMP_BYTES = 1 << 30,   // of one module that the recorder saves
    PS_MAX_CATALOGUE_ROWS = 100000,
    PS_MAX_SOURCE_BYTES = 64 << 20, // of one file that is annotated
    PS_MAX_PROFDATA_BYTES = 512 << 20,
};

#endif
