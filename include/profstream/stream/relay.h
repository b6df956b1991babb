// A relay runs a sink in a thread of its own, as a pipe would run it in a process of its own.
#ifndef PROFSTREAM_STREAM_RELAY_H
#define PROFSTREAM_STREAM_RELAY_H

#include "profstream/stream/sink.h"

struct ps_relay;

// `next` must ignore words, and is given no `line`, `extra` or spelled field. Nothing else may touch what it
// feeds until ps_relay_finish.
struct ps_relay *ps_relay_create(struct ps_sink next, struct ps_error *error);

// A failure of `next` shows here some samples later, and so is placed a little late, or in ps_relay_finish.
struct ps_sink ps_relay_sink(struct ps_relay *relay);

// Waits until all is delivered, and releases the relay.
bool ps_relay_finish(struct ps_relay *relay, struct ps_error *error);

#endif
