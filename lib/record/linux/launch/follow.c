// Following a launched command to the game that it starts.
//
// The game is the process that shows the frames. Until one does, each descendant has a rank, which says how
// much it looks like a game, and we record the highest. We move on when a higher one appears, or when ours
// ends and leaves one that it has only just started:
//
//     run.sh             a shell, which is recorded only if it works itself, or nothing better comes
//       mkdir            a program of the system's that does little, which is passed over
//       wine             starting, which is worth waiting for
//       launcher.exe     recorded until it exits, or the game shows frames
//         game.exe       recorded from then on
//           crashpad.exe not recorded when the game exits, since it has been there too long
//
// All times here are those of ps_clock_uptime_us, but for those of frames.
#include "follow.h"

#include "../../system.h"
#include "../clock.h"
#include "family.h"
#include "find.h"

#include "profstream/base/alloc.h"

enum rank { NO_GAME, WEAK, NATIVE, WINDOWS };

enum {
    BUSY_US = 50000,        // of processor time, after which a shell or a system's program counts
    SETTLED_US = 50000,     // a native program that ends sooner is a script's helper
    WRAPPER_US = 1000000,   // for so long a system's program may yet get busy, or become another
    SHELL_WAIT_US = 500000, // for a script to start something better than itself
    HANDOVER_US = 10000000, // the most between a game's start and its launcher's exit, in either order
};

enum {
    SHOWING_US = 250000,    // a process with a frame as recent as this is showing frames
    ABANDONED_US = 2000000, // one with none for so long may be a launcher that is done
    FAR_SMALLER = 4,        // times fewer pixels
};

struct candidate {
    struct ps_relative process; // its pid is 0 if there is none
    enum rank rank;
    struct ps_showing shown;
};

struct ps_follower {
    const struct ps_children *children;
    struct ps_frame_source *frames;
    const char *named;
    struct ps_family family;

    struct candidate choice; // or, with a pid of 0, what the last one was
    bool is_recorded;        // the choice has had a capture
    bool has_recorded, saw_game_end;
    uint64_t look_us;       // when to look again
    uint64_t quiet_us;      // when a program was last seen to be on its way
    uint64_t ended_us;      // when the last choice was seen to have ended
    uint64_t not_before_us; // a process that is older was not started by that one
};

struct survey {
    struct candidate best;      // by rank
    struct candidate presenter; // that takes over from the choice by its frames
    bool is_one_coming;         // a process will soon show whether it is a game
    bool may_one_come;          // a script or a wrapper may yet start one
};

struct ps_follower *ps_follower_create(const struct ps_children *children, struct ps_frame_source *frames,
                                       const char *named)
{
    struct ps_follower *follower = ps_alloc(1, sizeof *follower);
    *follower = (struct ps_follower){
        .children = children, .frames = frames, .named = named, .quiet_us = ps_clock_uptime_us()};
    follower->ended_us = follower->quiet_us;
    return follower;
}

void ps_follower_destroy(struct ps_follower *follower)
{
    if (!follower)
        return;
    ps_family_free(&follower->family);
    free(follower);
}

static bool is_command_running(struct ps_follower *follower)
{
    return follower->children->fate == PS_COMMAND_RUNNING &&
           !ps_proc_stat(follower->children->command, &follower->family.scratch).has_ended;
}

// The exe that the command line names comes first, since Proton may run installers before it.
static enum rank rank_under_named(struct ps_follower *follower, const struct ps_relative *process)
{
    if (!follower->has_recorded && ps_has_name(process->pid, follower->named, &follower->family.scratch))
        return process->role == PS_ROLE_WINDOWS ? WINDOWS : WEAK;
    const bool is_awaited = !follower->has_recorded && follower->children->fate == PS_COMMAND_RUNNING &&
                            ps_text_ends_nocase(ps_text_of(follower->named), ".exe");
    return process->role == PS_ROLE_WINDOWS && !is_awaited ? WINDOWS : NO_GAME;
}

static enum rank rank_of(struct ps_follower *follower, const struct ps_relative *process, uint64_t now_us)
{
    if (follower->named)
        return rank_under_named(follower, process);
    const bool is_command = process->pid == follower->children->command;
    switch (process->role) {
    case PS_ROLE_WINDOWS:
        return WINDOWS;
    case PS_ROLE_NATIVE:
        return is_command || now_us >= process->born_us + SETTLED_US ? NATIVE : NO_GAME;
    case PS_ROLE_SYSTEM:
        if (is_command)
            return NATIVE;
        return process->cpu_us >= BUSY_US ? WEAK : NO_GAME;
    default:
        return NO_GAME;
    }
}

static bool is_still(const struct candidate *candidate, uint64_t span_us)
{
    return !candidate->shown.last_us || ps_clock_us() > candidate->shown.last_us + span_us;
}

// Launchers, helpers and splash screens come before a game. So of two that show frames the later to begin is
// the game, unless its window is far smaller. A stutter does not hand the recording back to a launcher.
static bool takes_over(const struct candidate *rival, const struct candidate *choice)
{
    const struct ps_showing *theirs = &rival->shown, *ours = &choice->shown;
    const bool is_younger = rival->process.born_us > choice->process.born_us;
    // A nested compositor shows its game's frames, and a game may open a browser.
    if (is_still(rival, SHOWING_US) ||
        (rival->process.role < choice->process.role && (!is_younger || ours->last_us)))
        return false;
    if (theirs->pixels > FAR_SMALLER * ours->pixels)
        return true;
    // We may have begun to watch both at once.
    const bool is_later =
        theirs->first_us + (is_younger ? SHOWING_US : 0) > ours->first_us + (is_younger ? 0 : SHOWING_US);
    return is_later && (FAR_SMALLER * theirs->pixels >= ours->pixels || is_still(choice, ABANDONED_US));
}

static struct candidate candidate_of(struct ps_follower *follower, const struct ps_relative *process,
                                     uint64_t now_us)
{
    struct candidate candidate = {.process = *process, .rank = rank_of(follower, process, now_us)};
    const bool is_settled = (process->role == PS_ROLE_SYSTEM || process->role == PS_ROLE_NATIVE) &&
                            now_us >= process->born_us + SETTLED_US;
    if (is_settled || process->role == PS_ROLE_WINDOWS)
        candidate.shown = ps_frame_source_showing(follower->frames, process->pid);
    return candidate;
}

static struct survey take_survey(struct ps_follower *follower, uint64_t now_us)
{
    struct survey survey = {0};
    ps_family_read(&follower->family, now_us);
    for (size_t i = 0; i < follower->family.count; i++) {
        const struct ps_relative *process = &follower->family.members[i];
        if (follower->is_recorded && process->pid == follower->choice.process.pid)
            continue;
        const struct candidate candidate = candidate_of(follower, process, now_us);
        if (follower->has_recorded && candidate.shown.pixels > survey.presenter.shown.pixels &&
            takes_over(&candidate, &follower->choice))
            survey.presenter = candidate;
        if (process->born_us < follower->not_before_us)
            continue;
        // Of two equals, the elder is more likely to have started the other as its helper.
        if (candidate.rank > survey.best.rank ||
            (candidate.rank == survey.best.rank && process->born_us < survey.best.process.born_us))
            survey.best = candidate;
        survey.is_one_coming |= process->role == PS_ROLE_STARTING_WINE;
        if (follower->named)
            continue;
        survey.is_one_coming |= process->role == PS_ROLE_NATIVE;
        survey.may_one_come |= process->role == PS_ROLE_SHELL && now_us < follower->ended_us + HANDOVER_US;
        survey.may_one_come |= process->role == PS_ROLE_SYSTEM && now_us < process->born_us + WRAPPER_US;
    }
    return survey;
}

// Wine maps an exe before it finds that another process must run it. This one then becomes its start.exe.
static bool has_handed_over(struct ps_follower *follower)
{
    struct ps_buffer *scratch = &follower->family.scratch;
    const pid_t pid = follower->choice.process.pid;
    return follower->choice.process.role == PS_ROLE_WINDOWS &&
           (!follower->is_recorded || ps_has_name(pid, "start.exe", scratch)) &&
           ps_relative_read(pid, scratch).role == PS_ROLE_WINES_OWN;
}

// Brings the recorded choice up to date, and drops it if it has ended.
static void refresh_choice(struct ps_follower *follower, uint64_t now_us)
{
    const pid_t pid = follower->choice.process.pid;
    follower->choice.shown = ps_frame_source_showing(follower->frames, pid);
    if (!ps_proc_stat(pid, &follower->family.scratch).has_ended) {
        // An exec changes its role, but one that is exiting must not lose its rank to a helper.
        if (follower->choice.process.role == PS_ROLE_WINDOWS && !has_handed_over(follower))
            return;
        const struct ps_relative process = ps_relative_read(pid, &follower->family.scratch);
        if (process.role != PS_ROLE_NONE)
            follower->choice.process = process;
        return;
    }
    follower->saw_game_end = now_us > follower->choice.process.born_us + HANDOVER_US;
    follower->not_before_us =
        follower->saw_game_end ? now_us - HANDOVER_US : follower->choice.process.born_us;
    follower->ended_us = now_us;
    follower->is_recorded = false;
}

// With nothing better in sight, the command is recorded, whatever it is.
static bool is_command_due(struct ps_follower *follower, const struct ps_relative *command, uint64_t now_us)
{
    if (follower->named || follower->has_recorded)
        return false;
    return now_us >= follower->quiet_us + SHELL_WAIT_US ||
           (command->role == PS_ROLE_SHELL && command->cpu_us >= BUSY_US);
}

static enum ps_target_state search(struct ps_follower *follower, uint64_t now_us, struct ps_error *error)
{
    // A parent's exit can hide its children from one survey, so only a second one may end the recording.
    const bool is_running = is_command_running(follower);
    struct survey survey = take_survey(follower, now_us);
    if (!is_running && survey.best.rank == NO_GAME)
        survey = take_survey(follower, now_us);
    if (survey.presenter.process.pid || survey.best.rank != NO_GAME) {
        follower->choice = survey.presenter.process.pid ? survey.presenter : survey.best;
        return PS_TARGET_READY;
    }
    follower->choice.process.pid = 0;
    if (survey.is_one_coming)
        follower->quiet_us = now_us;
    if (is_running) {
        const struct ps_relative command =
            ps_relative_read(follower->children->command, &follower->family.scratch);
        if (!is_command_due(follower, &command, now_us))
            return PS_TARGET_ABSENT;
        follower->choice = (struct candidate){.process = command};
        return PS_TARGET_READY;
    }
    // Until the command has been reaped, a Windows program with another name does not count.
    if (survey.is_one_coming || survey.may_one_come ||
        (!follower->has_recorded && follower->children->fate == PS_COMMAND_RUNNING))
        return PS_TARGET_ABSENT;
    if (!follower->named || follower->has_recorded)
        return PS_TARGET_ENDED;
    ps_fail(error, "the command ended, and no process named %s was seen among its descendants",
            follower->named);
    return PS_TARGET_FAILED;
}

static void look_for_better(struct ps_follower *follower, uint64_t now_us)
{
    struct candidate *choice = &follower->choice;
    choice->rank = rank_of(follower, &choice->process, now_us);
    const struct survey survey = take_survey(follower, now_us);
    const bool is_outranked =
        survey.best.rank > choice->rank &&
        (!choice->shown.last_us ||
         (is_still(choice, ABANDONED_US) && survey.best.process.born_us > choice->process.born_us));
    if (!survey.presenter.process.pid && !is_outranked)
        return;
    *choice = survey.presenter.process.pid ? survey.presenter : survey.best;
    follower->is_recorded = false;
}

void ps_follower_keep(struct ps_follower *follower, const struct ps_error *error)
{
    if (follower->is_recorded)
        return;
    struct ps_buffer *scratch = &follower->family.scratch;
    const pid_t pid = follower->choice.process.pid;
    const bool is_expected =
        follower->named ? ps_has_name(pid, follower->named, scratch) : pid == follower->children->command;
    const struct ps_text name = ps_process_name(pid, scratch);
    if (follower->has_recorded)
        ps_warn(error,
                "following the command to %.*s (process %d), in a new capture; to record that alone, give "
                "--exe %.*s",
                PS_QUOTE(name), pid, PS_QUOTE(name));
    else if (!is_expected)
        ps_warn(error, "following the command to %.*s (process %d)", PS_QUOTE(name), pid);
    follower->is_recorded = follower->has_recorded = true;
}

// Looking takes at most a share of the time. That is smaller while it would delay ticks, and smallest while
// the choice shows frames and no new program may be about to.
static uint64_t pause_after(const struct ps_follower *follower, uint64_t cost_us, uint64_t now_us)
{
    enum { SEARCH_SHARE = 10, NEWCOMER_SHARE = 40, STILL_SHARE = 300, SHOWING_SHARE = 1000 };
    enum { SHORT_PAUSE_US = 50000, LONG_PAUSE_US = 2000000 };
    if (!follower->is_recorded)
        return PS_MIN(SEARCH_SHARE * cost_us, SHORT_PAUSE_US);
    uint64_t share = is_still(&follower->choice, SHOWING_US) ? STILL_SHARE : SHOWING_SHARE;
    for (size_t i = 0; i < follower->family.count; i++) {
        const struct ps_relative *process = &follower->family.members[i];
        const bool may_be_game = process->role >= PS_ROLE_NATIVE && process->role != PS_ROLE_WINES_OWN;
        if (may_be_game && process->born_us > follower->choice.process.born_us &&
            now_us < process->born_us + HANDOVER_US)
            share = NEWCOMER_SHARE;
    }
    return PS_MIN(PS_MAX(share * cost_us, SHORT_PAUSE_US), LONG_PAUSE_US);
}

enum ps_target_state ps_follower_choose(struct ps_follower *follower, bool is_sampling, pid_t *pid,
                                        struct ps_error *error)
{
    const uint64_t now_us = ps_clock_uptime_us();
    enum ps_target_state state = follower->choice.process.pid ? PS_TARGET_READY : PS_TARGET_ABSENT;
    if (now_us >= follower->look_us || (follower->is_recorded ? !is_sampling : has_handed_over(follower))) {
        if (follower->is_recorded)
            refresh_choice(follower, now_us);
        if (follower->is_recorded)
            look_for_better(follower, now_us);
        else
            state = search(follower, now_us, error);
        const uint64_t cost_us = ps_clock_uptime_us() - now_us;
        follower->look_us = now_us + pause_after(follower, cost_us, now_us);
    }
    *pid = follower->choice.process.pid;
    return state;
}

bool ps_follower_saw_game_end(struct ps_follower *follower)
{
    const bool saw_game_end = follower->saw_game_end;
    follower->saw_game_end = false;
    return saw_game_end;
}

pid_t ps_follower_runner_up(struct ps_follower *follower)
{
    return follower->is_recorded ? take_survey(follower, ps_clock_uptime_us()).best.process.pid : 0;
}
