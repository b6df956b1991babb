// The #system note: the kernel, the processors and Wine's version.
#include "machine.h"

#include "process/proc.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/note.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { MOST_VERSION_BYTES = 100 };

// The first processor stands for all.
static void add_cpu(struct ps_note_draft *note)
{
    struct ps_buffer scratch = {0};
    const int file = ps_proc_open(getpid(), "../cpuinfo");
    struct ps_text lines = ps_proc_reread(file, &scratch);
    ps_proc_close(file);
    for (struct ps_text line, key; ps_text_split(&lines, '\n', &line);) {
        if (ps_text_split(&line, ':', &key) && ps_text_is(ps_text_trim(key), "model name")) {
            ps_note_add_text(note, "cpu", ps_text_trim(line));
            break;
        }
    }
    ps_buffer_free(&scratch);
}

// Wine's ntdll.so holds the string that `wine --version` prints, such as "wine-9.0 (Staging)". The path of a
// source file may start in the same way.
static void add_wine(struct ps_note_draft *note, const char *ntdll_path)
{
    FILE *file = fopen(ntdll_path, "re");
    if (!file)
        return;
    char *string = NULL;
    for (size_t capacity = 0; getdelim(&string, &capacity, '\0', file) > 0;) {
        struct ps_text version = ps_text_of(string);
        if (ps_text_skip(&version, "wine-") && isdigit((unsigned char)version.bytes[0]) &&
            version.length <= MOST_VERSION_BYTES && !ps_text_find(version, "/")) {
            ps_note_add_text(note, "wine", version);
            break;
        }
    }
    free(string);
    fclose(file);
}

static const char *find_ntdll(const struct ps_space *space)
{
    for (size_t i = 0; i < space->file_count; i++)
        if (space->files[i].is_module && ps_text_is(ps_text_of(space->files[i].name), "ntdll.so"))
            return space->files[i].path;
    return NULL;
}

void ps_machine_emit(const struct ps_process *process, struct ps_recording *recording)
{
    struct ps_note_draft note = ps_note_start(PS_NOTE_SYSTEM);
    struct utsname names;
    if (uname(&names) == 0)
        ps_note_add_text(&note, "kernel", ps_text_of(names.release));
    add_cpu(&note);
    const long cores = sysconf(_SC_NPROCESSORS_ONLN);
    if (cores > 0)
        ps_note_add_number(&note, "cores", (uint64_t)cores);
    const char *ntdll_path = process->wine.bits ? find_ntdll(&process->space) : NULL;
    if (ntdll_path)
        add_wine(&note, ntdll_path);
    ps_recording_note(recording, &note);
}
