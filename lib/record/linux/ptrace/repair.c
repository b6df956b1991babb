// A stop acts on a system call as a signal does. Most calls start again of themselves, a few fail with EINTR,
// and a transfer returns a short count. We have the thread make further calls for the rest of its transfer,
// add up the counts, and give it back its registers.
//
// If we were killed meanwhile, the thread would take the last call's count for the whole, and send some bytes
// twice. So that call is made through a chain of return addresses, which we cut short while we live. Left to
// itself, the chain sets the result to the expected total and returns to the thread's own code. No code is
// changed: the chain runs through instructions that the C library has anyway.
#define _GNU_SOURCE
#include "repair.h"

#include "../process/proc.h"

#include "profstream/base/alloc.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>

// Other processors have other requests, and the recorder refuses to start on them.
enum { GET_REGISTERS = 12, SET_REGISTERS = 13, CODE_SEGMENT_32 = 0x23 };

// The kernel's own results for a call that is to start again.
enum { RESTART_FIRST = 512, RESTART_UNLESS_HANDLED = 514, RESTART_LAST = 516 };
enum { CALL_STOP = SIGTRAP | 0x80, INTERRUPT_STOP = SIGTRAP | PTRACE_EVENT_STOP << 8, CALL_BYTES = 2 };

static const char result_code[] = "\x58\xc3"; // pop eax or rax; ret

static const char *call_code(uint32_t bits)
{
    return bits == 64 ? "\x0f\x05\xc3" : "\xcd\x80\xc3"; // syscall or int 0x80; ret
}

// Gadgets

static void find_code(uint64_t *found, const char *code, uint64_t start, struct ps_text bytes)
{
    const char *at = *found ? NULL : memmem(bytes.bytes, bytes.length, code, strlen(code));
    if (at)
        *found = start + (uint64_t)(at - bytes.bytes);
}

void ps_gadgets_find(struct ps_gadgets *gadgets, const struct ps_process *process)
{
    enum { MOST_BYTES = 2 << 20 };
    const struct ps_space *space = &process->space;
    for (size_t i = space->file_count; i-- > 0 && !(gadgets->call && gadgets->result);) {
        const struct ps_loaded *file = &space->files[i];
        if (!file->is_module || !file->is_new || file->is_pe)
            continue;
        // These are never unloaded.
        const struct ps_text name = ps_text_of(file->name);
        if (!ps_text_starts(name, "libc.") && !ps_text_starts(name, "ld-") && file->base != space->exe_base)
            continue;
        const struct ps_code_range code = file->sections[0];
        const size_t size = (size_t)PS_MIN(code.end - code.start, MOST_BYTES);
        char *bytes = ps_alloc(size + 1, 1);
        const struct ps_text text = {bytes, ps_memory_read(space->memory, code.start, bytes, size)};
        find_code(&gadgets->call, call_code(file->bits), code.start, text);
        find_code(&gadgets->result, result_code, code.start, text);
        free(bytes);
    }
}

void ps_gadgets_see_through(const struct ps_gadgets *gadgets, const struct ps_process *process,
                            struct ps_system_call *call)
{
    const uint32_t bits = ps_process_unix_bits(process);
    const size_t width = bits / 8, size = PS_CHAIN_WORDS * width;
    char chain[PS_CHAIN_WORDS * sizeof(uint64_t)];
    if (call->ip != gadgets->call + CALL_BYTES ||
        ps_memory_read(process->space.memory, call->sp, chain, size) != size ||
        ps_word_at(chain, bits) != gadgets->result)
        return;
    call->ip = ps_word_at(chain + size - width, bits);
    call->sp += size;
}

static bool has_code(int memory, uint64_t address, const char *code)
{
    char bytes[4] = "";
    return address && ps_memory_read(memory, address, bytes, strlen(code)) > 0 && strcmp(bytes, code) == 0;
}

// Registers

static uint64_t *argument(struct ps_registers *all, uint32_t bits, size_t index)
{
    uint64_t *const wide[] = {&all->di, &all->si, &all->dx, &all->r10, &all->r8, &all->r9};
    uint64_t *const narrow[] = {&all->bx, &all->cx, &all->dx, &all->si, &all->di, &all->bp};
    return bits == 64 ? wide[index] : narrow[index];
}

static int64_t result_of(const struct ps_registers *registers)
{
    return registers->cs == CODE_SEGMENT_32 ? (int32_t)registers->ax : (int64_t)registers->ax;
}

static bool was_broken_off(int64_t result)
{
    return result == -EINTR || (result <= -RESTART_FIRST && result >= -RESTART_LAST);
}

bool ps_repair_begin(struct ps_repair *repair, pid_t tid, const struct ps_process *process,
                     struct ps_gadgets gadgets)
{
    *repair =
        (struct ps_repair){.transfer = {.tid = tid, .memory = process->space.memory}, .gadgets = gadgets};
    struct ps_registers *registers = &repair->registers;
    if (ptrace((int)GET_REGISTERS, tid, 0L, registers) != 0)
        return false;
    struct ps_system_call *call = &repair->transfer.call;
    const uint32_t bits = repair->transfer.bits = registers->cs == CODE_SEGMENT_32 ? 32 : 64;
    call->number = (int32_t)registers->orig_ax;
    if (call->number < 0)
        return true;
    call->kind = ps_call_kind_of(call->number, bits);
    for (size_t i = 0; i < PS_CALL_ARGUMENTS; i++)
        call->arguments[i] = *argument(registers, bits, i) & UINT64_MAX >> (64 - bits);
    // Only close has done its work by the time that it fails so.
    const int64_t result = result_of(registers);
    repair->was_waiting = was_broken_off(result) && call->kind != PS_CALL_CLOSE;
    repair->transfer.done = (uint64_t)PS_MAX(result, 0);
    if (repair->was_waiting && result == -EINTR) {
        registers->ax = (uint64_t)-RESTART_UNLESS_HANDLED;
        ptrace((int)SET_REGISTERS, tid, 0L, registers);
    }
    return true;
}

// Transfers

static void write_below_stack(const struct ps_repair *repair, const uint64_t words[PS_CHAIN_WORDS])
{
    for (size_t i = 0; i < PS_CHAIN_WORDS; i++)
        ptrace(PTRACE_POKEDATA, repair->transfer.tid,
               repair->registers.sp - (PS_CHAIN_WORDS - i) * sizeof *words, words[i]);
}

// Lays the chain out, and sets the registers that lead into it. A program may lack the gadgets.
static void enter_chain(struct ps_repair *repair, struct ps_registers *registers, uint64_t total)
{
    const struct ps_transfer *transfer = &repair->transfer;
    uint64_t words[PS_CHAIN_WORDS];
    if (!repair->call_ip)
        ps_memory_read(transfer->memory, registers->sp - sizeof words, repair->under_chain, sizeof words);
    registers->ip -= CALL_BYTES;
    if (!has_code(transfer->memory, repair->gadgets.call, call_code(transfer->bits)) ||
        !has_code(transfer->memory, repair->gadgets.result, result_code))
        return;
    const uint64_t chain[PS_CHAIN_WORDS] = {repair->gadgets.result, total, repair->registers.ip};
    const size_t width = transfer->bits / 8;
    memcpy(words, repair->under_chain, sizeof words);
    for (size_t i = 0; i < PS_CHAIN_WORDS; i++)
        memcpy((char *)words + sizeof words - (PS_CHAIN_WORDS - i) * width, &chain[i], width);
    write_below_stack(repair, words);
    registers->ip = repair->gadgets.call;
    registers->sp -= PS_CHAIN_WORDS * width;
}

static bool start_next_call(struct ps_repair *repair)
{
    const struct ps_transfer *transfer = &repair->transfer;
    struct ps_system_call call;
    const uint64_t size = transfer->done ? ps_transfer_next(transfer, &call) : 0;
    if (size == 0)
        return false;
    struct ps_registers registers = repair->registers;
    registers.ax = (uint64_t)call.number;
    registers.orig_ax = UINT64_MAX;
    for (size_t i = 0; i < PS_CALL_ARGUMENTS; i++)
        *argument(&registers, transfer->bits, i) = call.arguments[i];
    enter_chain(repair, &registers, transfer->done + size);
    repair->call_ip = registers.ip;
    return ptrace((int)SET_REGISTERS, transfer->tid, 0L, &registers) == 0;
}

// Linux discards an ignored signal at once, unless it is sent to a thread that has a tracer.
static bool is_ignored(pid_t tid, int number)
{
    struct ps_buffer scratch = {0};
    const struct ps_text status = ps_proc_read(tid, "status", &scratch);
    const uint64_t ignored = ps_proc_mask(status, "SigIgn:"), caught = ps_proc_mask(status, "SigCgt:");
    ps_buffer_free(&scratch);
    const bool is_by_default =
        number == SIGCHLD || number == SIGURG || number == SIGWINCH || number == SIGCONT;
    return (ignored >> (number - 1) & 1) || (is_by_default && !(caught >> (number - 1) & 1));
}

// Says whether the stop is of our making, so that the call would have gone on without it.
static bool is_our_doing(pid_t tid, int status)
{
    return status == INTERRUPT_STOP || (ps_stop_signal(status) && is_ignored(tid, status));
}

// Takes a stop in the call that we make, and says whether the transfer goes on.
static bool follow_call(struct ps_repair *repair, int status, const struct ps_registers *registers)
{
    if (status != CALL_STOP)
        return is_our_doing(repair->transfer.tid, status);
    repair->has_entered = !repair->has_entered;
    if (repair->has_entered)
        return true;
    const int64_t result = result_of(registers);
    repair->transfer.done += (uint64_t)PS_MAX(result, 0);
    return (result > 0 || was_broken_off(result)) && start_next_call(repair);
}

bool ps_repair_continue(struct ps_repair *repair, int status)
{
    const pid_t tid = repair->transfer.tid;
    struct ps_registers registers;
    bool goes_on;
    if (!repair->call_ip)
        goes_on = repair->transfer.done && repair->transfer.call.kind && is_our_doing(tid, status) &&
                  start_next_call(repair);
    else if (ptrace((int)GET_REGISTERS, tid, 0L, &registers) == 0 &&
             registers.ip - repair->call_ip <= CALL_BYTES)
        goes_on = follow_call(repair, status, &registers);
    else
        return false; // an exec has given its id to another thread
    if (goes_on)
        return ptrace(PTRACE_SYSCALL, tid, 0L, 0L) == 0;
    if (repair->call_ip) {
        repair->registers.ax = repair->transfer.done;
        ptrace((int)SET_REGISTERS, tid, 0L, &repair->registers);
        write_below_stack(repair, repair->under_chain);
    }
    return false;
}

int ps_stop_signal(int status)
{
    // The kernel keeps up a stop by SIGSTOP itself.
    return status >> 8 || status == CALL_STOP ? 0 : status;
}
