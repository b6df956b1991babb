// Which functions show that a thread is blocked.
#ifndef PROFSTREAM_RESOLVE_WAITS_H
#define PROFSTREAM_RESOLVE_WAITS_H

#include "module_file.h"

// Says whether a thread whose IP is in this function of the file is known to be waiting.
bool ps_is_wait(const struct ps_module_file *file, struct ps_text function);

#endif
