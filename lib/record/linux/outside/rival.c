// Finding the process that keeps a thread from its processor, by two readings of every process's clock.
#include "facts.h"
#include "probes.h"

#include "profstream/base/alloc.h"

enum { MOST_CANDIDATES = 32, MOST_THREADS = 256 };

struct usage {
    pid_t pid;
    uint64_t cpu_us;
    struct ps_process_name name;
};

static int compare_usage(const void *left, const void *right)
{
    const struct usage *a = left, *b = right;
    return PS_COMPARE(b->cpu_us, a->cpu_us);
}

// Returns what each process uses in the next `*us`, most first, for the caller to free.
static struct usage *measure(size_t *count, uint64_t *us)
{
    struct usage *all = NULL;
    size_t capacity = 0;
    DIR *processes = opendir("/proc");
    for (pid_t pid; processes && (pid = ps_proc_next_id(processes));) {
        all = ps_grow(all, &capacity, *count + 1, sizeof *all);
        all[(*count)++] = (struct usage){.pid = pid};
    }
    if (processes)
        closedir(processes);
    const uint64_t start_us = ps_clock_us();
    for (size_t i = 0; i < *count; i++)
        all[i].cpu_us = ps_cpu_us_of_process(all[i].pid);
    ps_job_pause();
    *us = ps_clock_us() - start_us;
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        const uint64_t cpu_us = ps_cpu_us_of_process(all[i].pid);
        if (cpu_us > all[i].cpu_us)
            all[kept++] = (struct usage){all[i].pid, .cpu_us = cpu_us - all[i].cpu_us};
    }
    *count = kept;
    ps_sort(all, kept, sizeof *all, compare_usage);
    return all;
}

static bool read_stat(pid_t tid, struct ps_thread_stat *stat)
{
    const int file = ps_thread_file_open(tid, "stat");
    const bool ok = ps_thread_stat_read(file, stat);
    ps_proc_close(file);
    return ok;
}

// Returns the part of a process's time that fell on one processor, by where its runnable threads are.
static uint64_t time_on(const struct usage *usage, uint64_t processor)
{
    DIR *tasks = ps_proc_open_tasks(usage->pid);
    if (!tasks)
        return 0;
    uint64_t runnable = 0, there = 0;
    pid_t tid;
    for (size_t i = 0; i < MOST_THREADS && (tid = ps_proc_next_id(tasks)); i++) {
        struct ps_thread_stat stat;
        if (read_stat(tid, &stat) && stat.state == 'R') {
            runnable++;
            there += stat.processor == processor;
        }
    }
    closedir(tasks);
    return runnable ? usage->cpu_us * there / runnable : 0;
}

void ps_probe_rival(void *context)
{
    struct ps_probe *probe = context;
    struct ps_thread_stat queued;
    if (!read_stat(probe->tid, &queued))
        return;
    size_t count = 0;
    uint64_t us, own_us = 0;
    struct usage *all = measure(&count, &us), best = {0};
    for (size_t i = 0; i < PS_MIN(count, MOST_CANDIDATES) && all[i].cpu_us > us / 16; i++) {
        all[i].cpu_us = time_on(&all[i], queued.processor);
        if (all[i].pid == probe->pid) {
            own_us = all[i].cpu_us;
            continue;
        }
        // Processes of one name count as one, as the compilers of a build do.
        all[i].name = ps_name_of_process(all[i].pid);
        struct usage sum = all[i];
        for (size_t k = 0; k < i; k++)
            sum.cpu_us += strcmp(all[k].name.text, sum.name.text) == 0 ? all[k].cpu_us : 0;
        if (sum.name.text[0] && sum.cpu_us > best.cpu_us)
            best = sum;
    }
    free(all);
    // A program that crowds itself out has no rival.
    if (best.cpu_us < us / 4 || best.cpu_us < own_us / 2)
        return;
    ps_note_add_text(&probe->note, "name", ps_text_of(best.name.text));
    ps_note_add_number(&probe->note, "cpu_us", best.cpu_us);
    ps_note_add_number(&probe->note, "us", us);
}
