// The processes that descend from the recorder, and the part that each plays in starting a game.
#ifndef PROFSTREAM_RECORD_LINUX_LAUNCH_FAMILY_H
#define PROFSTREAM_RECORD_LINUX_LAUNCH_FAMILY_H

#include "../process/proc.h"

// Of the roles that a game may have, the later are the likelier.
enum ps_role {
    PS_ROLE_NONE,          // it is ending, may not be looked at, or is Wine's server
    PS_ROLE_SHELL,         // it runs a script
    PS_ROLE_SYSTEM,        // a program of the system's, such as sleep or python3
    PS_ROLE_NATIVE,        // any other native program
    PS_ROLE_STARTING_WINE, // Wine, which has yet to load its exe
    PS_ROLE_WINES_OWN,     // a program that comes with Wine, such as services.exe or cmd.exe
    PS_ROLE_WINDOWS,       // any other Windows program
};

struct ps_relative {
    pid_t pid;
    enum ps_role role;
    uint64_t born_us; // on the clock of ps_clock_uptime_us
    uint64_t cpu_us;
};

// A zeroed family is empty and ready.
struct ps_family {
    struct ps_relative *members; // parents before their children
    size_t count, capacity;
    struct ps_buffer scratch;
};

void ps_family_free(struct ps_family *family);

// Lists our descendants anew. One whose parent exits meanwhile may be missed.
void ps_family_read(struct ps_family *family, uint64_t now_us);

struct ps_relative ps_relative_read(pid_t pid, struct ps_buffer *scratch);

#endif
