#!/usr/bin/env bats
# ps-why and ps-tick --slow on made-up games, whose causes and milliseconds are known exactly.
# shellcheck disable=SC2016 # awk expands them
load ../support/common
load ../support/tables

# play SCRIPT: 300 frames at 2 ms a tick, into the file `stream`. An ordinary frame works for 4 ms in Physics and
# 2 ms in Draw, and sleeps until 16 ms have passed. The awk SCRIPT runs in each frame, `f`, before Draw, and can
# call spend(MS, FLAGS, STACK). Thread 2 idles, unless doing[2] gives it flags and a stack; thread 3 is always busy.
play() {
    awk -v OFS='\t' -v tick=0 '
        function put(tid, flags, stack) { print tick, tick * 2000, f, tid, flags, "0x00401000", "-", "-", 0, stack }
        function spend(ms, flags, stack,    end, tid, part) {
            for (end = tick + ms / 2; tick < end; tick++) {
                if (owner) print "#wait tick=" tick " tid=1 owner=" owner " lock=0x10"
                put(1, "m" flags, "main;Frame;" stack)
                for (tid = 2; tid <= 4; tid++) {
                    if (split(doing[tid], part, " ")) put(tid, part[1], part[2])
                    else if (tid == 3) put(3, "-", tick % 5 < 3 ? "Mixer;Mix" : "Mixer;Reverb")
                    else put(tid, "wo", "Worker;[libc.so.6!sem_wait]")
                }
            }
        }
        function rest() { split("", doing); owner = 0 }
        BEGIN {
            print "#profstream 1\n#capture period_us=2000 main=1"
            lock = "Get;[libc.so.6!pthread_mutex_lock]"
            for (f = 0; f < 300; f++) {
                print "#frame number=" f " us=" (start = tick) * 2000
                spend(4, "", "Physics;burn")
                '"$1"'
                spend(2, "", "Draw;burn")
                spend(16 - 2 * (tick - start), "wo", "Present;[libc.so.6!usleep]")
            }
        }' >stream
}

# Prints kind, frames, lost_ms, evidence, other_tid, function and other_stack for each cause.
causes() {
    ps-why --format tsv "$@" stream | awk -F '\t' '$1 ~ /^(work|wait|no-cpu)$/ { print $1, $3, $4, $9, $10, $11, $13 }'
}

# A command may be wider, since it must stay whole to be pasted.
fits_the_screen() {
    ps-why stream >screen
    awk 'length > 80 && $1 != "ps-calls" { is_wide = 1; print } END { exit is_wide || NR > 30 || NR < 5 }' screen
}

@test "a collection is one cause, with its period, and the steady cost follows" {
    play 'if (f % 60 == 20) { spend(36, "", "Collect;Mark"); spend(24, "", "Collect;Sweep") }'
    run -0 ps-why stream
    output_is <<'END'
299 frames in 5.0 s, 59 a second, 1% low 15. An ordinary frame takes 16.0 ms.
5 stutters (frames over 32 ms) lost 250 ms. The worst frame took 66 ms.

== 1. 5 frames, 250 ms lost: working in Collect
   The main thread works 60 ms each time. Periodic: every 60 frames (1.01 s).
      Collect > Mark (60%)

== Steady cost: where an ordinary frame goes
   10.0 ms  62%  sleeping, like a frame limiter, in Frame > Present > usleep
    4.0 ms  25%  Physics > burn
    2.0 ms  12%  Draw > burn

== To dig further
   ps-calls --function Collect stream
   ps-frames stream
END
}

@test "a steady program has no stutter, and neither are start-up and exit" {
    play 'if (f == 0 || f == 2 || f == 299) spend(200, "", "Load")'
    echo '#exit tid=1 tick=9999' >>stream
    run -0 ps-why stream
    has_line 'No stutter: the worst frame took 16 ms, and --slower-than is 32 ms.'
    has_line 'Not counted: 428 ms of start-up, 206 ms on exit.'
    ps-frames --format json stream | jq -e '.rows == [] and .overview.max_ms == 16 and .overview.start_up_ms == 412'
    # A recorder that arrives in a long frame of a running program sees a stutter.
    play 'if (f == 100 || f == 101) spend(200, "", "Load")'
    awk -F '\t' '!/^#/ && $3 >= 100' stream | ps-frames --format json | jq -e '[.rows[].frame] == [100, 101]'
}

@test "a lock's recorded owner is named, and not the thread that is always busy" {
    play 'if (f % 50 == 9) { owner = 2; doing[2] = "- Loader;Inflate"; spend(70, "wo", lock); rest() }'
    [ "$(causes)" = 'wait 6 360.00 owner 2 Get Inflate' ]
    ps-why stream | grep -F 'thread 2 (Loader), the recorded lock owner'
    sed '2a #thread tid=2 name=assets' stream | ps-why | grep -F 'thread 2 (assets), the'
}

@test "a chain of lock owners is followed to its end" {
    play 'if (f % 50 == 9) { owner = 2; doing[2] = "w Loader;Take"; doing[4] = "- Saver;Pack"; spend(70, "wo", lock); rest() }'
    sed -i '/^#wait/{p;s/tid=1 owner=2/tid=2 owner=4/}' stream
    [ "$(causes)" = 'wait 6 360.00 owner 4 Get Pack' ]
}

@test "without an owner the thread is inferred, also from a pool, and marked so" {
    play 'if (f % 50 == 9) { doing[2] = "- Worker;Search"; spend(70, "wo", lock); rest() }'
    [ "$(causes)" = 'wait 6 360.00 inferred 2 Get Search' ]
    ps-why stream | grep -F 'inferred from timing'
    play 'if (f % 50 == 9) { doing[f % 100 == 9 ? 2 : 4] = "- Worker;Search"; spend(70, "wo", lock); rest() }'
    ps-why stream | grep -F 'It waits for threads like 2 (Worker), inferred'
}

@test "a thread that yields, polls or spins is waiting, and each job is a cause on whichever worker runs it" {
    for wait in '"", "Join;[libc.so.6!sched_yield]"' '"q", "Join;[kernelbase.dll!SwitchToThread]"' \
        '"wor", "Join;[libc.so.6!usleep]"' '"", "Join"'; do
        play 'if (f % 25 == 9) { doing[f % 4 < 2 ? 2 : 4] = "- Worker;Run;" (f % 2 ? "Skin" : "Cloth")
                                 spend(f % 2 ? 70 : 60, '"$wait"'); rest() }'
        [ "$(causes | cut -d ' ' -f 1-4,6,7)" = $'wait 6 360.00 inferred Join Run;Skin\nwait 6 300.00 inferred Join Run;Cloth' ]
    done
    ps-why stream | grep -F '== 1. 6 frames, 360 ms lost: waiting for Skin'
}

@test "a job that passes from one worker to another is one cause" {
    play 'if (f % 50 == 9) { doing[2] = "- Worker;Level;Read"; spend(34, "wo", lock); rest()
                             doing[4] = "- Worker;Level;Decode"; spend(36, "wo", lock); rest() }'
    [ "$(causes)" = 'wait 6 360.00 inferred 4 Get Level;Decode' ]
}

@test "work is not taken for a spin because another thread works meanwhile" {
    for other in 'doing[2] = "- Worker;Scan"; spend(40, "", "Plan"); rest(); spend(30, "", "Plan")' \
        'doing[2] = "- Worker;Plan"; spend(70, "", "Plan"); rest()' \
        'doing[2] = "- Worker;[libc.so.6!sched_yield]"; spend(70, "", "Plan"); rest()' \
        'doing[2] = "- Worker;Scan"; spend(70, "", "Plan")'; do
        play "if (f % 50 == 12) rest(); if (f % 50 == 9) { $other }"
        [ "$(causes)" = 'work 6 360.00 - - Plan -' ]
    done
}

@test "a collector that stops the game anywhere, even asleep, is one cause" {
    play 'split("Ai Text Ai Bones Sound Nap;[libc.so.6!usleep]", where, " ")
          if (f % 50 == 9) { doing[2] = "- Collector;Mark"; spend(70, "w", where[int(f / 50) + 1]); rest() }'
    [ "$(causes)" = 'wait 6 360.00 inferred 2 - Mark' ]
    run -0 ps-why stream
    [[ $output == *'waiting for Mark'* && ! $output =~ Ai|Text|Bones|Sound|Nap ]]
}

@test "where the lock owners end in a wait, timing finds the rest of the chain" {
    play 'if (f % 50 == 9) { owner = 2; doing[2] = "w Loader;Await"; doing[4] = "- Saver;Pack"; spend(70, "wo", lock); rest() }'
    [ "$(causes)" = 'wait 6 360.00 inferred 4 Get Pack' ]
    ps-why stream | grep -F 'Thread 2 holds that lock'
}

@test "in an interpreter, a cause is headed by what sets it apart, and size and rhythm part or join frames" {
    rows_of() { ps-why --format tsv stream | awk -F '\t' '$1 == "work" { print $3, $5, $8, $11 }'; }
    vm='spend(2, "", "Exec");'
    play "$vm"'if (f % 50 == 9) { spend(44, "", "Exec"); spend(26, "", "Exec;Call;Sort") }
               if (f % 60 == 25) { spend(44, "", "Exec"); spend(26, "", "Exec;Call;Match") }'
    [ "$(rows_of)" = $'6 70.00 50.00 Sort\n5 70.00 60.00 Match' ]
    play "$vm"'if (f % 30 == 9) spend(f % 60 == 9 ? 96 : 28, "", "Exec")'
    [ "$(rows_of)" = $'5 96.00 60.00 Exec\n5 28.00 60.00 Exec' ]
    play "$vm"'if (f % 50 == 9) { spend(20, "", "Exec;Parse"); spend(20, "", "Exec;Sort"); spend(20, "", "Exec;Join") }'
    [ "$(rows_of | cut -d ' ' -f 1-3)" = '6 60.00 50.00' ]
    play "$vm"'if (f % 50 == 9) { spend(20, "", "Exec"); spend(40, "", f == 109 ? "Exec;Parse" : "Exec;Sort") }'
    [ "$(rows_of | cut -d ' ' -f 1-3)" = '6 60.00 50.00' ]
}

@test "no bystander is blamed: a busy thread, one that goes on afterwards, or one that is held up too" {
    play 'if (f % 50 == 9) spend(70, "wo", lock)'
    [ "$(causes)" = 'wait 6 360.00 - - Get -' ]
    play 'if (f % 50 == 14) rest(); if (f % 50 == 9) { doing[2] = "- Worker;Scan"; spend(70, "wo", lock) }'
    [ "$(causes)" = 'wait 6 360.00 - - Get -' ]
    play 'if (f % 50 == 9) { doing[3] = "wo Mixer;Starve;[libc.so.6!sem_wait]"; spend(70, "wo", lock); rest() }'
    [ "$(causes)" = 'wait 6 360.00 - - Get -' ]
}

@test "nobody is blamed for a sleep or a read, although another thread works just then" {
    for call in usleep read NtReleaseSemaphore; do
        play 'if (f % 50 == 9) { doing[2] = "- Worker;Scan"; spend(70, "wo", "Retry;[libc.so.6!'$call']"); rest() }'
        [ "$(causes)" = 'wait 6 360.00 - - Retry -' ]
    done
}

@test "a thread without a CPU is not blamed on the function that it was in, but real work on a busy machine is" {
    play 'if (f % 50 == 9) { spend(2, "", "Physics;burn"); spend(60, "q", "Physics;burn") }'
    [ "$(causes)" = 'no-cpu 6 312.00 - - - -' ]
    play 'if (f % 50 == 9) { spend(14, "", "Physics;burn"); spend(40, "q", "Draw;burn") }'
    [ "$(causes)" = 'no-cpu 6 264.00 - - - -' ]
    play 'if (f % 50 == 9) { spend(30, "", "Collect"); spend(30, "q", "Collect") }'
    [ "$(causes)" = 'work 6 300.00 - - Collect -' ]
    ps-why stream | grep -F 'For 50% of that time it was queued'
    play 'if (f % 50 == 9) { spend(f == 59 ? 10 : 50, "", "Physics;burn"); spend(f == 59 ? 50 : 10, "q", "Physics;burn") }'
    [ "$(causes)" = 'work 6 300.00 - - Physics -' ]
    play 'if (f % 50 == 9) { spend(6, "", "Collect"); spend(54, "q", "Collect") }'
    [ "$(causes)" = 'work 6 300.00 - - Collect -' ]
}

@test "in the steady cost, time without a CPU is not a function's" {
    play 'spend(4, "q", "Physics;burn")'
    run -0 ps-why stream
    has_line '    4.0 ms  25%  is ready, but has no CPU'
    has_line '    4.0 ms  25%  Physics > burn'
    ps-why --format json stream | jq -e '.rows[] | select(.kind == "queued") | .ms_per_frame == 4'
}

@test "two causes in the same frames share the loss" {
    play 'if (f % 50 == 9) { spend(60, "", "Collect"); spend(30, "wo", "Save;[libc.so.6!read]") }'
    [ "$(causes)" = $'work 6 320.00 - - Collect -\nwait 6 160.00 - - Save -' ]
    play 'if (f % 50 == 9) { spend(60, "", "Collect;Mark"); spend(30, "", "Plan;Search") }'
    [ "$(causes)" = $'work 6 320.00 - - Collect -\nwork 6 160.00 - - Plan -' ]
}

@test "causes that share a helper are told apart, and one with many callers is not" {
    play 'if (f % 50 == 9) spend(60, "", "Physics;burn"); if (f % 50 == 30) spend(40, "", "Collect;burn")'
    [ "$(causes)" = $'work 6 300.00 - - Physics -\nwork 6 180.00 - - Collect -' ]
    # Frames that lack a CPU in the same helper are neither.
    play 'if (f % 50 == 9) spend(60, "", "Physics;burn")
          if (f % 100 == 30) { spend(4, "", "Draw;burn"); for (i = 0; i < 8; i++) spend(6, "q", "Job" i ";burn") }'
    [ "$(causes | cut -d ' ' -f 1,2,6)" = $'work 6 Physics\nno-cpu 3 -' ]
    play 'if (f % 50 == 9) spend(60, "", "Script" f ";Alloc;Collect")'
    [ "$(causes)" = 'work 6 300.00 - - Alloc -' ]
}

@test "irregular stutters have no period, and a missed one does not hide it" {
    play 'if (f == 20 || f == 70 || f == 130 || f == 205 || f == 269) spend(60, "", "Collect")'
    ps-why --format json stream | jq -e '.rows[0] | .frames == 5 and .period_ms == null'
    play 'if (f % 40 == 9 && f != 129) spend(60, "", "Collect")'
    ps-why --format json stream | jq -e '.rows[0].period_frames == 40'
}

@test "a slow frame in which the recorder stood still has no cause" {
    play 'if (f == 100) tick += 50'
    awk -F '\t' -v OFS='\t' '!/^#/ && $1 > 850 { $1 -= 50 } 1' stream >paused
    run -0 ps-why paused
    [[ $output == *'1 stutter '*'too few samples to name a cause'* && $output != *'ms lost:'* ]]
}

@test "many causes with long names fit the screen, and --top shows them all" {
    play 'name = sprintf("Engine::Cache<%0150d>::Get%d", 0, f % 9)
          if (f % 10 == 5) { doing[2] = "- Worker;" name; spend(70, "wo", name ";[libc.so.6!sem_wait]"); rest() }'
    fits_the_screen
    grep -F 'more causes lost' screen
    [ "$(ps-why --top 9 stream | grep -c 'inferred from timing')" -eq 9 ]
}

@test "without frames it gives the hot and the blocked paths, and says that it has none" {
    play ''
    awk -F '\t' -v OFS='\t' '!/^#/ { $3 = "-" } !/^#frame/' stream >frameless
    run -0 ps-why frameless
    [[ $output == *'no frames'*'No stall'*'hot paths'*'60%  3 '*'Mixer > Mix'*'Blocked paths'*'Present > usleep'* ]]
    [[ $output != *sem_wait* ]]
    fails_with 'there are no frames' ps-tick --slow frameless
}

@test "it reads filtered and joined streams, and frames too long to keep whole" {
    play 'if (f % 50 == 9) spend(f == 9 ? 6000 : 60, "", "Collect")'
    [ "$(causes)" = 'work 6 6240.00 - - Collect -' ]
    [ "$(causes stream)" = 'work 12 12480.00 - - Collect -' ]
    ps-frames --select stream | ps-why | grep -F 'working in Collect'
    grep -v Collect stream | ps-why 2>/dev/null | grep -F 'too few samples'
}

@test "the commands at the end can be pasted" {
    play 'if (f % 50 == 9) { doing[2] = "- Worker;operator<<"; spend(70, "wo", lock); rest() }'
    mv stream "it's mine"
    ps-why "it's mine" | tail -n 2 >commands
    run -0 bash -e commands
    [[ $output == *Worker*'more common'*'operator<<'* ]]
}

@test "ps-tick --slow ranks by the difference, so a busy thread does not rank" {
    play 'if (f % 50 == 9) { doing[2] = "- Worker;Search"; spend(74, "wo", lock); rest() }'
    run -0 rows ps-tick --slow stream
    has_line '#view|subject_ticks|tid|seen|ticks|subject|state|ordinary_seen|ordinary_ticks|difference'
    has_line 'slow|240|2|240|222|slow frames|Search|2344|0|92.50'
    run -0 ps-tick --slow stream
    [[ $output == *Search* && $output != *Mix* ]]
    ps-tick --slower-than 90 stream | grep -F 'No frame with samples took longer'
    run -2 ps-tick --slow --pair Get stream
}

@test "in arena, the main thread waits in Render_BindTextures while the streamer compresses" {
    need_shared
    cd "$SHARED/corpus/arena"
    ps-decode arena.samples | ps-resolve --image arena.exe --exports exports >"$BATS_TEST_TMPDIR/stream"
    cd "$BATS_TEST_TMPDIR"
    run -0 causes
    [[ $output == 'wait 21 '*' inferred 260 Render_BindTextures '*';stbi_zlib_compress (0x41c540)' ]]
    fits_the_screen
}
