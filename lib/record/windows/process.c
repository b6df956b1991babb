// Starting, finding and opening the process to record.
#include "process.h"

#include "profstream/base/alloc.h"
#include "profstream/base/buffer.h"

#include <inttypes.h>
#include <tlhelp32.h>

static void add_backslashes(struct ps_buffer *line, size_t count)
{
    while (count-- > 0)
        ps_buffer_add_byte(line, '\\');
}

// The inverse of the C runtime's parsing, where backslashes are special only before a quotation mark.
static void add_argument(struct ps_buffer *line, const char *argument)
{
    if (*argument && !strpbrk(argument, " \t\n\v\"")) {
        ps_buffer_add_string(line, argument);
        return;
    }
    ps_buffer_add_byte(line, '"');
    size_t backslashes = 0;
    for (; *argument; argument++) {
        if (*argument == '"')
            add_backslashes(line, backslashes + 1);
        backslashes = *argument == '\\' ? backslashes + 1 : 0;
        ps_buffer_add_byte(line, *argument);
    }
    add_backslashes(line, backslashes);
    ps_buffer_add_byte(line, '"');
}

static wchar_t *command_line(const char *const *arguments)
{
    struct ps_buffer line = {0};
    for (; *arguments; arguments++) {
        ps_buffer_add_string(&line, line.length ? " " : "");
        add_argument(&line, *arguments);
    }
    wchar_t *wide = ps_win32_wide(ps_buffer_string(&line));
    ps_buffer_free(&line);
    return wide;
}

// A job knows its members after their parents have gone, as a launcher soon does.
static bool follow(struct ps_command *command)
{
    // Without this, a program that asks for a child outside its job would fail to start it.
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                       JOB_OBJECT_LIMIT_BREAKAWAY_OK};
    command->job = CreateJobObjectW(NULL, NULL);
    return command->job &&
           SetInformationJobObject(command->job, JobObjectExtendedLimitInformation, &limits, sizeof limits) &&
           AssignProcessToJobObject(command->job, command->process);
}

bool ps_command_create(struct ps_command *command, const char *const *arguments, bool follow_descendants,
                       struct ps_error *error)
{
    HANDLE input = GetStdHandle(STD_INPUT_HANDLE), messages = GetStdHandle(STD_ERROR_HANDLE);
    SetHandleInformation(input, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    SetHandleInformation(messages, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    STARTUPINFOW startup = {.cb = sizeof startup,
                            .dwFlags = STARTF_USESTDHANDLES,
                            .hStdInput = input,
                            .hStdOutput = messages,
                            .hStdError = messages};
    PROCESS_INFORMATION child = {0};
    wchar_t *line = command_line(arguments);
    const bool ok =
        CreateProcessW(NULL, line, NULL, NULL, TRUE, CREATE_SUSPENDED, NULL, NULL, &startup, &child) ||
        ps_win32_fail(error, "cannot run %s", arguments[0]);
    free(line);
    *command = (struct ps_command){.process = child.hProcess, .first_thread = child.hThread};
    return ok && (!follow_descendants || follow(command) ||
                  ps_win32_fail(
                      error, "start %s yourself and give --exe alone, since its children cannot be followed",
                      arguments[0]));
}

void ps_command_resume(const struct ps_command *command)
{
    ResumeThread(command->first_thread);
}

bool ps_command_has_descendants(const struct ps_command *command)
{
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION summary;
    return QueryInformationJobObject(command->job, JobObjectBasicAccountingInformation, &summary,
                                     sizeof summary, NULL) &&
           summary.ActiveProcesses > 0;
}

void ps_command_close(const struct ps_command *command)
{
    const HANDLE handles[] = {command->process, command->first_thread, command->job};
    for (size_t i = 0; i < PS_COUNT(handles); i++)
        if (handles[i])
            CloseHandle(handles[i]);
}

static bool is_named(const wchar_t *file, const wchar_t *name)
{
    const int length = lstrlenW(name);
    return lstrlenW(file) >= length && CompareStringOrdinal(file, length, name, length, TRUE) == CSTR_EQUAL &&
           (!file[length] || _wcsicmp(file + length, L".exe") == 0);
}

static bool is_member(uint32_t pid, HANDLE job)
{
    BOOL is_in = FALSE;
    HANDLE process = OpenProcess(PROCESS_QUERY_INFORMATION, FALSE, pid);
    if (process) {
        IsProcessInJob(process, job, &is_in);
        CloseHandle(process);
    }
    return is_in;
}

uint32_t ps_process_find(const char *name, HANDLE job)
{
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
    if (snapshot == INVALID_HANDLE_VALUE)
        return 0;
    wchar_t *wide = ps_win32_wide(ps_text_basename(ps_text_of(name)).bytes);
    PROCESSENTRY32W entry = {.dwSize = sizeof entry};
    uint32_t pid = 0;
    for (BOOL more = Process32FirstW(snapshot, &entry); more && !pid; more = Process32NextW(snapshot, &entry))
        if (entry.th32ProcessID != GetCurrentProcessId() && is_named(entry.szExeFile, wide) &&
            (!job || is_member(entry.th32ProcessID, job)))
            pid = entry.th32ProcessID;
    free(wide);
    CloseHandle(snapshot);
    return pid;
}

static bool is_wow64(HANDLE process)
{
    // On an ARM machine only the newer call, from Windows 10, tells a 32-bit process from a 64-bit one.
    typedef BOOL WINAPI tester(HANDLE, USHORT *, USHORT *);
    tester *test = (tester *)ps_win32_find(L"kernel32", "IsWow64Process2");
    USHORT machine = 0, native_machine = 0;
    if (test && test(process, &machine, &native_machine))
        return machine != IMAGE_FILE_MACHINE_UNKNOWN;
    BOOL is = FALSE;
    return IsWow64Process(process, &is) && is;
}

static void explain_refusal(uint32_t pid, struct ps_error *error)
{
    const DWORD cause = GetLastError();
    if (cause == ERROR_INVALID_PARAMETER)
        ps_fail_placed(error,
                       "there is no process %" PRIu32 "; give an id that tasklist shows%s, or use --exe NAME",
                       pid, ps_win32_is_wine() ? " (Wine's, not the host's)" : "");
    else if (cause == ERROR_ACCESS_DENIED)
        ps_fail_placed(error,
                       "cannot attach to process %" PRIu32
                       ": access is denied, since it is elevated, another "
                       "user's or protected; run the recorder as its user or as administrator, or give the "
                       "command after --",
                       pid);
    else
        ps_win32_fail(error, "cannot attach to process %" PRIu32, pid);
}

// An administrator holds the privilege that opens other users' processes, but it starts out turned off.
static void enable_debug_privilege(void)
{
    HANDLE token;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_ADJUST_PRIVILEGES, &token))
        return;
    TOKEN_PRIVILEGES wanted = {1, {{.Attributes = SE_PRIVILEGE_ENABLED}}};
    if (LookupPrivilegeValueW(NULL, L"SeDebugPrivilege", &wanted.Privileges[0].Luid))
        AdjustTokenPrivileges(token, FALSE, &wanted, 0, NULL, NULL);
    CloseHandle(token);
}

// A protector's driver can let OpenProcess succeed, and take rights from the handle.
static bool lacks_rights(HANDLE process, DWORD rights)
{
    PUBLIC_OBJECT_BASIC_INFORMATION basics;
    return NT_SUCCESS(NtQueryObject(process, ObjectBasicInformation, &basics, sizeof basics, NULL)) &&
           (basics.GrantedAccess & rights) != rights;
}

// Windows ignores the two lowest bits of an id, so a mistyped one could open another process.
static HANDLE open_exactly(uint32_t pid)
{
    const DWORD rights = PROCESS_QUERY_INFORMATION | PROCESS_VM_READ | SYNCHRONIZE;
    HANDLE process = OpenProcess(rights, FALSE, pid);
    if (!process)
        return NULL;
    const bool is_denied = lacks_rights(process, rights);
    if (!is_denied && GetProcessId(process) == pid)
        return process;
    CloseHandle(process);
    SetLastError(is_denied ? ERROR_ACCESS_DENIED : ERROR_INVALID_PARAMETER);
    return NULL;
}

static HANDLE open_process(uint32_t pid)
{
    HANDLE process = open_exactly(pid);
    if (process || GetLastError() != ERROR_ACCESS_DENIED)
        return process;
    enable_debug_privilege();
    return open_exactly(pid);
}

HANDLE ps_process_open(uint32_t pid, struct ps_error *error)
{
    if (pid == GetCurrentProcessId()) {
        ps_fail_placed(error, "process %" PRIu32 " is the recorder itself", pid);
        return NULL;
    }
    HANDLE process = open_process(pid);
    if (!process) {
        explain_refusal(pid, error);
        return NULL;
    }
    const bool is_32_bit = is_wow64(process);
    if (is_32_bit == is_wow64(GetCurrentProcess()))
        return process;
    ps_fail_placed(error, "process %" PRIu32 " is a %d-bit program; record it with %s", pid,
                   is_32_bit ? 32 : 64, is_32_bit ? "ps-record.exe" : "ps-record64.exe");
    CloseHandle(process);
    return NULL;
}

bool ps_process_has_ended(HANDLE handle)
{
    return WaitForSingleObject(handle, 0) == WAIT_OBJECT_0;
}
