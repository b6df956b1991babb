#!/usr/bin/env bats
# What ps-why says when no frame stands out, and the plain words that it has for a cause.
# shellcheck disable=SC2016 # awk expands them
load ../support/common
load ../support/tables

# play SCRIPT [NAME=VALUE]...: 400 frames at 99 Hz, into the file `stream`. The awk SCRIPT makes frame `f` with
# spend(MS, STACK[, FLAGS]), and rest(MS), which sleeps until the frame has lasted so long. The display's times are out by
# up to a millisecond. Thread 2 always mixes, and thread 3, which is called `name`, waits unless `job` is its stack.
play() {
    awk -v OFS='\t' -v name=worker "${@:2}" '
        function put(tid, flags, stack) {
            print tick + 0, int(tick * 10101), number ? number : "-", tid, flags, "0x00401000", "-", "-", 0, stack
        }
        function spend(ms, stack, flags) {
            for (now += ms; tick * 10.101 < now; tick++) {
                while (number < f && at[number + 1] <= tick * 10.101) {
                    number++
                    print "#frame number=" number " us=" int(1000 * at[number])
                }
                put(1, "m" (flags ? flags : "u"), "main;" stack)
                put(2, "u", tick % 7 < 4 ? "Mixer;Mix" : "Mixer;Reverb")
                put(3, job ? "u" : "wo", job ? job : "Worker;[libc.so.6!sem_wait]")
            }
        }
        function rest(ms) { if (now < start + ms) spend(start + ms - now, "Limit;[libc.so.6!usleep]", "wo") }
        BEGIN {
            print "#profstream 1\n#capture period_us=10101 main=1" capture "\n#frames source=display"
            print "#thread tid=3 name=" name
            split("libGLX.so.0 swrast_dri.so libLLVM-15.so.1 libpng16.so.16", modules, " ")
            for (i in modules) print "#module name=" modules[i] " path=/usr/lib/" modules[i]
            for (f = 0; f < 400; f++) {
                start = now
                job = ""
                '"$1"'
                noise = (noise * 75 + 74) % 65537
                at[f + 1] = now + noise / 65537
            }
        }' >stream
}

# Prints the kind, the function and the purpose of each part of a trend.
trends() {
    ps-why --format json stream |
        jq -r '.rows[] | select(.kind | test("pacing|slow-down|start-up|load")) | "\(.kind) \(.function) \(.purpose)"'
}

figure() {
    ps-why --format json stream | jq -e ".overview | $1"
}

@test "steady frames, a change of scene, a stutter and a job in the background are no trend" {
    for script in 'spend(5, "Draw"); rest(16.7)' 'spend(7, "Draw")' \
        'spend(f < 190 ? 9 : 16, "Draw")' \
        'if (f % 25 == 9) spend(60, "Collect"); spend(5, "Draw"); rest(f % 25 == 10 ? 0 : 16.7)' \
        'if (f > 100 && f < 250) job = "Worker;Stream"; spend(5, "Draw"); rest(16.7)' \
        'spend(f < 100 ? 1 : 14, f < 100 ? "Menu" : "Level"); rest(16.7)' \
        'spend(0.5, "Draw"); rest(f % 3 ? 30 : 59)'; do
        play "$script"
        figure '.whole_frames > 390 and .trends == []'
    done
}

@test "uneven pacing is put down to the limiter, the work or the processor that sets it" {
    play 'spend(5, "Draw"); rest(f % 2 ? 12 : 21)'
    [ "$(trends)" = 'pacing Limit sleep' ]
    figure '.trends[0] | (.short_frame_ms | round) == 12 and (.long_frame_ms | round) == 21'
    run -0 ps-why stream
    [[ $output == *'== Uneven pacing: frames swing between 12 and 21 ms'*'Limit'*'== Steady cost'* ]]
    [[ $output != *'No stutter'* && $output != *Mix* ]]
    play 'spend(12, "Draw"); if (f % 4 == 0) spend(9, "Scene;Shadows")'
    [ "$(trends)" = 'pacing Shadows null' ]
    play 'spend(16, "Draw"); if (f % 20 == 0) spend(15, "Scene;Shadows")'
    [ "$(trends)" = 'pacing Shadows null' ]
    play 'spend(12, "Draw"); if (f % 3 == 0) spend(10, "Draw", "q")'
    [ "$(trends)" = 'pacing null no-cpu' ]
}

@test "a slow-down names the function that grows, and not the largest" {
    play 'spend(12, "Draw"); spend(f / 40, "Update;Sparks")'
    [ "$(trends)" = 'slow-down Sparks null' ]
    figure '.trends[0] | .short_frame_ms < 13 and .long_frame_ms > 21'
    play 'spend(6, "Draw"); spend(f / 18, "Update;Sparks"); rest(16.7)'
    [ "$(trends)" = 'slow-down Sparks null' ]
    play 'spend(6, "Draw"); spend(f / 18, "Update;Sparks"); rest(now - start > 16.7 ? 33.3 : 16.7)'
    [ "$(trends)" = 'slow-down Sparks null' ]
    play 'spend(10, "Draw"); for (k = 0; k < 5; k++) spend(f / 130, "Actor" k ";Find")'
    [ "$(trends)" = 'slow-down Find null' ]
    play 'spend(10, "Draw"); job = "Worker;Paths"; spend(f / 30, "Join;[libc.so.6!sem_wait]", "wo")'
    [ "$(trends)" = $'slow-down Join null\nslow-down Paths null' ]
}

@test "a start-up counts from before the first frame, and says where its time went" {
    local script='if (f == 0) { spend(1500, "Level;Weld"); spend(1000, "Art;libpng16.so.16!png_read_row") }
        if (f == 1) spend(500, "Warm;libGLX.so.0!glDrawArrays;libLLVM-15.so.1!FUN_00001000;libc.so.6!malloc")
        spend(5, "Draw"); rest(16.7)'
    play "$script"
    [ "$(trends)" = $'start-up Weld null\nstart-up Art decode\nstart-up Warm shaders' ]
    figure '(.first_frame_ms / 100 | round) == 25 and (.trends[0].end_ms / 100 | round) == 30'
    play "$script" -v capture=' attached=1'
    figure '.trends == [] and .slow_frames == 2'
}

@test "a thread that is only kept from leaving its sleep has no part in a start-up" {
    play 'if (f == 0) { job = "Audio;[libc.so.6!usleep]"; spend(600, "Level;Weld"); job = ""; spend(1900, "Level;Weld") }
        spend(5, "Draw"); rest(16.7)'
    [ "$(trends)" = 'start-up Weld null' ]
}

@test "a load is found behind a spinner, whichever thread does the work" {
    for load in 'job = "Worker;Weld"; spend(1, "Spinner")' 'job = "Spinner;Turn"; job = f % 9 ? "" : job; spend(16, "Level;Weld")'; do
        play 'if (f > 60 && f < 300) { '"$load"' } else spend(5, "Draw"); rest(16.7)'
        [ "$(trends | head -n 1)" = 'load Weld null' ]
        figure '.trends[0] | (.end_ms - .start_ms - 4000 | fabs) < 400'
        run -0 ps-why stream
        [[ $output == *'== Load'*Weld* && $output != *Mix* ]]
    done
    play 'if (f == 90) { job = "Worker;Weld"; spend(3000, "Poll;[libc.so.6!usleep]", "wor") } spend(5, "Draw"); rest(16.7)'
    run -0 ps-why stream
    [[ ${output%%Steady cost*} == *Weld* ]]
}

@test "the 1% low is the rate of the fastest among the slowest hundredth of the frames" {
    play 'spend(f == 100 ? 200 : f == 200 ? 100 : f == 300 ? 50 : f == 350 ? 25 : 10, "Draw")'
    figure '.whole_frames > 300 and .whole_frames < 400 and (.low_frames_per_second | round) == 20'
}

@test "waits for the renderer are one row, although the driver has no names" {
    local script='wait = ";swrast_dri.so!FUN_00002000;libc.so.6!pthread_cond_wait"; job = "swrast_dri.so!FUN_00003000"
        spend(4, "Sky" wait, "wo"); spend(8, "Swap;libGLX.so.0!FUN_00001000" wait, "wo"); spend(4, "Think")'
    play "$script"
    run -0 ps-why stream
    [[ $output =~ 7[4-6]%\ \ waiting\ for\ the\ renderer\ or\ the\ GPU,\ as\ in\ .*Swap && $output != *Sky* ]]
    play "$script" -v name=llvmpipe-0
    run -0 ps-why stream
    [[ $output == *'waiting for the software renderer'* ]]
}

@test "a cause has plain words where a known module or call settles its kind" {
    while read -r purpose stack; do
        play 'if (f % 50 == 20) spend(60, "Job;'"$stack"'"); spend(5, "Draw"); rest(16.7)'
        [ "$(ps-why --format json stream | jq -r '.rows[0].purpose')" = "$purpose" ]
    done <<'END'
null Parse
allocate ntdll.dll!RtlAllocateHeap;ntdll.dll!heap_allocate
garbage GC_collect_or_expand;Mark
library kernel32.dll!LoadLibraryA
shaders libGLX.so.0!glDrawArrays;libLLVM-15.so.1!FUN_00001000;libc.so.6!malloc
END
    run -0 ps-why stream
    [[ $output == *'compiling shaders'* ]]
}

@test "a stutter in a common function takes no time from the heavy frames before it" {
    play 'if (f % 100 > 43 && f % 100 <= 50) spend(f % 100 == 50 ? 180 : 24, "Swap"); else { spend(10, "Draw"); spend(7, "Swap") }'
    ps-why --format json stream | jq -e '.rows[0] | .function == "Swap" and .frames == 4 and .ms_per_frame < 181'
}
