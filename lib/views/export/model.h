// What is gathered from a stream, for the writer of each format.
#ifndef PROFSTREAM_VIEWS_EXPORT_MODEL_H
#define PROFSTREAM_VIEWS_EXPORT_MODEL_H

#include "document.h"
#include "mappings.h"
#include "timeline.h"

#include "profstream/profile/frames/times.h"
#include "profstream/profile/overview/tick_tracker.h"
#include "profstream/views/export/export.h"
#include "profstream/views/why/stutters.h"

struct ps_exporter {
    enum ps_export_format format;
    struct ps_overview *overview;
    struct ps_label_table *labels; // only those that are on a stack
    struct ps_tick_tracker *ticks;
    struct ps_stack_table *stacks; // by thread index; with sites, except for speedscope
    struct ps_mappings *mappings;
    uint64_t period_us, started_us; // of the first capture that gives them, or 0

    // Those with samples, in report order. Viewers need a thread, so an empty stream gets one with none.
    const struct ps_thread_info **threads;
    uint32_t thread_count;

    struct ps_cost *costs; // of each stack, for pprof
    size_t cost_count, cost_capacity;
    struct ps_timeline timeline; // for Firefox and speedscope

    // For Firefox.
    struct ps_frame_times timing;
    struct ps_why *why;
    struct ps_sink why_sink; // zeroed for the other formats
    struct ps_stutters *stutters;
};

// The time that a sample stands for, over all captures. Where they cannot tell, it is the period asked.
double ps_export_interval_us(const struct ps_exporter *export);

// The program's name, or a word in its place.
struct ps_text ps_export_title(const struct ps_exporter *export);

void ps_pprof_write(struct ps_exporter *export, struct ps_document *document);
void ps_firefox_write(struct ps_exporter *export, struct ps_document *document);
void ps_speedscope_write(struct ps_exporter *export, struct ps_document *document);
void ps_x64dbg_write(struct ps_exporter *export, struct ps_document *document);

#endif
