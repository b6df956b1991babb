// What the recorder's core needs of an operating system. Each back end defines all of it.
#ifndef PROFSTREAM_RECORD_SYSTEM_H
#define PROFSTREAM_RECORD_SYSTEM_H

#include "profstream/base/error.h"
#include "profstream/base/text.h"

uint64_t ps_clock_us(void); // never falls
uint64_t ps_clock_unix_us(void);
uint64_t ps_clock_process_cpu_us(void); // the processor time that all our threads have used

// Where the stream goes: a file, which only the first write empties, or for NULL standard output. Bytes go
// out unchanged, and a launched command does not inherit it.
// A failed write reads `NAME: cannot write: CAUSE`.
struct ps_stream_file;
struct ps_stream_file *ps_stream_file_open(const char *path, struct ps_error *error);
bool ps_stream_file_write(struct ps_stream_file *output, struct ps_text bytes, struct ps_error *error);
bool ps_stream_file_close(struct ps_stream_file *output, struct ps_error *error);

// A thread, with one lock and one condition that it shares with its creator.
struct ps_worker;

// Sets `*worker` before `run` starts.
bool ps_worker_start(struct ps_worker **worker, void (*run)(void *context), void *context,
                     struct ps_error *error);
void ps_worker_lock(struct ps_worker *worker);
void ps_worker_unlock(struct ps_worker *worker);
void ps_worker_wait(struct ps_worker *worker); // gives the lock up meanwhile, and may return early
void ps_worker_wake(struct ps_worker *worker);
void ps_worker_join(struct ps_worker *worker); // and frees it

#endif
