// The system calls of Windows that do nothing but block, for the recorder and the resolver.
#ifndef PROFSTREAM_STREAM_WAITS_H
#define PROFSTREAM_STREAM_WAITS_H

// The items of an array of strings.
#define PS_WINDOWS_WAITS                                                                                     \
    "NtDelayExecution", "NtRemoveIoCompletion", "NtRemoveIoCompletionEx", "NtSignalAndWaitForSingleObject",  \
        "NtUserGetMessage", "NtUserMsgWaitForMultipleObjectsEx", "NtUserWaitMessage",                        \
        "NtWaitForAlertByThreadId", "NtWaitForKeyedEvent", "NtWaitForMultipleObjects",                       \
        "NtWaitForMultipleObjects32", "NtWaitForSingleObject", "NtWaitForWorkViaWorkerFactory"

#endif
