#!/usr/bin/env bats
# ps-why at the end of the whole pipeline, on a live program. `make accuracy-why` checks its milliseconds.

load ../support/common

@test "a live program's lock is traced to its loader, and not to the thread that is always busy" {
    cc -O1 -no-pie -pthread -o planted "$ROOT/tests/why/planted.c"
    counter=0x$(nm planted | awk '$3 == "frame_count" { print $1 }')
    timeout 60 ps-record --hz 250 --frame-counter "$counter" -- ./planted 5 lock busy 2>log | ps-resolve -a >stream
    # On a busy machine the planted frames need not be twice as long as the others, but they take over 70 ms.
    run -0 ps-why --slower-than 60 --top 20 stream
    [[ $output == *'waiting for Loader_Inflate'*Assets_Get*'(Loader_Thread)'* ]]
    [[ ${output%%Steady cost*} != *Mixer* ]]
}
