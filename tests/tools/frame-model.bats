#!/usr/bin/env bats
# The model that ps-why, ps-frames and ps-tick share: which frames are slow, and which thread they are about.
# shellcheck disable=SC2016 # awk expands them
load ../support/common
load ../support/tables

# play SCRIPT [NAME=VALUE]...: 300 frames at 99 Hz, into the file `stream`. A frame works for `work` ms, runs the awk
# SCRIPT, sleeps until `pace` ms have passed, and is shown `lag` ms later, unless the script has set `draws` to 0.
# The script knows the frame `f`, and can call spend(MS, FLAGS, STACK). The game's loop is thread `loop`, the other
# of threads 1 and 2 pumps messages, thread 3 always mixes, and thread 4 waits unless `job` is its function.
play() {
    awk -v OFS='\t' -v work=4 -v pace=16.667 -v loop=1 -v source='source=display' -v wakes=r "${@:2}" '
        function put(tid, flags, stack) {
            print tick + 0, int(tick * 10101), number ? number : "-", tid, (tid == 1 ? "m" : "") flags, "0x00401000", "-", "-", 0, stack
        }
        function spend(ms, flags, stack,    has_run) {
            has_run = wakes
            for (now += ms; tick * 10.101 < now; tick++) {
                while (source && number < shown && at[number + 1] <= tick * 10.101) {
                    number++
                    print "#frame number=" number " us=" int(1000 * at[number])
                }
                put(loop, flags ? flags has_run : "u", "main;Frame;" stack)
                put(3 - loop, "wor", "Pump;[libc.so.6!usleep]")
                put(3, "u", tick % 7 < 4 ? "Mixer;Mix" : "Mixer;Reverb")
                put(4, job ? "u" : "wo", "Worker;" (job ? job : "[libc.so.6!sem_wait]"))
                has_run = ""
            }
        }
        function poll(ms, stack) { for (; ms > 0; ms--) spend(1, "wo", stack "[libc.so.6!usleep]") }
        BEGIN {
            print "#profstream 1\n#capture period_us=10101 main=1" capture
            if (source) print "#frames " source
            for (f = 0; f < 300; f++) {
                start = now
                draws = 1
                spend(work, "", "Physics")
                '"$1"'
                if (now < start + pace) spend(start + pace - now, "wo", "Limit;[libc.so.6!usleep]")
                if (draws) at[++shown] = now + lag
            }
        }' >stream
}

COLLECT='if (f % 50 == 20) spend(60, "", "Collect")'

# Prints kind, tid, frames and function for each cause.
causes() {
    ps-why --format tsv "$@" | awk -F '\t' '$1 ~ /^(work|wait|no-cpu)$/ { print $1, $2, $3, $11 }'
}

slow_frames() {
    ps-why --format json stream | jq .overview.slow_frames
}

@test "the three tools agree on frames that only ticks time, and on --boundary" {
    play 'if (f % 25 == 9) spend(46, "", "Collect")'
    sed -i '/^#frame/d' stream
    [ "$(causes stream)" = 'work 1 12 Collect' ]
    [ "$(rows ps-frames stream | grep -c Collect)" -eq 12 ]
    play "$COLLECT" -v work=20 -v pace=40
    for options in '' '--boundary Limit --slower-than 55'; do
        for tool in ps-why ps-frames 'ps-tick --slow'; do
            # shellcheck disable=SC2086 # several words
            $tool $options --format json stream | jq .overview.slower_than_ms
        done >thresholds
        [ "$(uniq -c thresholds | awk '{ print $1 }')" = 3 ]
    done
    [ "$(causes --boundary Limit --slower-than 55 stream)" = 'work 1 6 Collect' ]
}

@test "a selection has the same causes, thread and slow frames as the whole stream" {
    play 'if (f % 50 == 20) spend(30, "", "Collect"); spend(50, "", "Heavy")' -v pace=60 -v loop=2 -v lag=70
    ps-frames --slower-than 70 --select stream >selected
    [ "$(causes selected)" = 'work 2 6 Collect' ]
    diff <(ps-why --slower-than 70 --format tsv stream) <(ps-why --format tsv selected)
    diff <(rows ps-frames --slower-than 70 stream) <(ps-frames --select selected | rows ps-frames)
    ps-tick --pair Collect selected | grep -F 'thread 2 was in or under Collect'
    sed 's/activity=running/activity=odd/' selected >damaged
    fails_with '#ordinary lacks its activity' ps-why damaged
}

@test "a threshold below an ordinary frame leaves that frame's time and cost alone" {
    play "$COLLECT"
    run -0 ps-why --slower-than 1 stream
    [[ $output == *'An ordinary frame takes 16.7 ms.'*'working in Collect'*'frame limiter, in Frame > Limit'* ]]
}

@test "the subject is the game's loop, whichever thread presents and however late" {
    for loop in 1 2; do
        for source in source=display 'source=call call=Swap tid=3'; do
            play "$COLLECT" -v loop=$loop -v source="$source" -v lag=50
            [ "$(causes stream)" = "work $loop 6 Collect" ]
            [ "$(rows ps-frames stream | grep -cE '\|Collect$')" -eq 6 ]
            ps-why --format json stream | jq -e 'all(.rows[]; .kind != "hot" or .function != "Collect")'
        done
    done
}

@test "a loop that turns and draws nothing is no stutter" {
    for script in 'draws = f % 40 < 33' 'draws = f < 100 || f > 200' 'if (f == 90) poll(200, "")' \
        'if (f == 90) poll(2000, "Pause;")' 'if (f == 90) spend(500, "wo", "Events;[user32.dll!GetMessageW]")'; do
        play "$script"
        [ "$(slow_frames)" = 0 ]
        ps-frames --format json stream | jq -e '.rows == [] and .overview.idle_ms > 190'
    done
    play 'if (f == 90) spend(500, "", "Physics")'
    sed -i '/^#frame number=91 /s/$/ hidden=1/' stream
    [ "$(slow_frames)" = 0 ]
}

@test "one long sleep, polling for a job, and a stall amid idling are stutters" {
    play 'if (f % 50 == 20) pace = 90; else pace = 16.667'
    [ "$(causes stream)" = 'wait 1 6 Limit' ]
    play 'if (f % 50 == 20) poll(90, "Finish;")'
    [ "$(causes stream)" = 'wait 1 6 Finish' ]
    play 'if (f == 90) { job = "Search"; poll(2000, "Limit;"); job = "" }'
    [ "$(causes stream)" = 'wait 1 1 Limit' ]
    play 'draws = f < 100 || f > 200; if (f == 150) spend(200, "", "Collect")'
    [ "$(causes stream)" = 'work 1 1 Collect' ]
    ps-why --format json stream | jq -e '.overview.worst_ms | . > 190 and . < 230'
}

@test "a stutter in which the recorder attaches is no start-up" {
    for first in 0 1; do
        play "if (f == $first) spend(200, \"\", \"Collect\")" -v capture=' attached=1'
        [ "$(causes stream)" = 'work 1 1 Collect' ]
        sed -i 's/ attached=1//' stream
        [ "$(slow_frames)" = 0 ]
    done
}

@test "only the system's library folders hold the system's code" {
    play 'if (f % 50 == 20) spend(60, "", "e.so!Load;e.so!Inflate")'
    for case in /library/steamapps:Inflate /usr/libgames:Inflate /lib64:Load /usr/lib/x:Load; do
        sed "2a #module name=e.so path=${case%:*}/e.so" stream | ps-why --format tsv >why
        grep -P "^work\t.*!${case#*:}\t-\t" why
    done
}

@test "without frames, a stall is found from the samples alone" {
    for wakes in r ''; do
        for stall in '"", "Collect"' '"", "Physics"' '"wo", "Save;[libc.so.6!read]"'; do
            play "if (f % 50 == 20) spend(60, $stall)" -v source= -v wakes=$wakes -v loop=$((${#wakes} + 1))
            run -0 ps-why stream
            [[ $output == *'from the samples alone'*'== 1. 6 frames'* && $output != *--frame-call* ]]
            [[ $stall == *"$(causes stream | cut -d ' ' -f 4)"* ]]
        done
    done
    # The Windows recorder may get far fewer ticks than it asks for.
    play 'if (f % 50 == 20) spend(90, "", "Collect")' -v source= -v wakes=
    awk '/^#/ || $1 % 4 == 0' stream >coarse
    [ "$(causes coarse)" = 'work 1 6 Collect' ]
    # Stays that are just too short for stalls do not make the others usual.
    play 'if (f % 50 == 20) spend(f < 100 ? 39 : 60, "", "Collect")' -v source=
    [ "$(causes stream)" = 'work 1 4 Collect' ]
    play 'if (f == 150) pace = 75; else pace = 16.667' -v source=
    [ "$(causes stream)" = 'wait 1 1 Limit' ]
}

@test "without frames, no pace of a steady loop looks like a stall, nor do start-up, a menu and exit" {
    for pace in 4 10 10.101 10.2 16.667 20 33.333 100; do
        for work in 0.2 1 2.5 3.9; do
            play 'spend(work * rand() / 4, "", "Draw")' -v source= -v wakes= -v pace=$pace -v work=$work
            [ "$(slow_frames)" = 0 ]
        done
    done
    play 'if (f == 0) spend(400, "", "Load"); for (i = 0; f == 99 && i < 50; i++) poll(16, "Menu;Limit;")' -v source=
    [ "$(slow_frames)" = 0 ]
    play 'for (i = 0; (f == 0 || f == 299) && i < 9; i++) spend(80, "", "Step" i); if (f == 299) exit' -v source=
    echo '#exit tid=1 tick=9999' >>stream
    [ "$(slow_frames)" = 0 ]
}

TWO_CAUSES='if (f % 50 == 20) spend(80, "", f < 150 ? "Load" : "Collect")'

@test "--from and --to keep every tool to one stretch" {
    play "$TWO_CAUSES"
    [ "$(causes --to 2.7 stream)" = 'work 1 3 Load' ]
    [ "$(causes --from 2.7 stream)" = 'work 1 3 Collect' ]
    [ "$(rows ps-frames --from 2.7 --to 4.5 stream | grep -c Collect)" -eq 2 ]
    ps-frames --from 2.7 --select stream >selected
    [ "$(causes selected)" = 'work 1 3 Collect' ]
    for mode in --slow --pair=Physics; do
        run -0 ps-tick "$mode" --from 2.7 stream
        [[ $output == *Physics* || $output == *Collect* ]]
        [[ $output != *Load* ]]
    done
    for tool in ps-why 'ps-why --follow' ps-frames ps-tick; do
        # shellcheck disable=SC2086 # several words
        fails_with 'no sample lies between --from and --to; the last is at 5.' $tool --from 60 stream
    done
    fails_with 'cannot be cut by time' ps-why --to 3 selected
    play 'if (f == 0) spend(3000, "", "Load")'
    ps-why --from 1 --format json stream | jq -e '(.overview.first_frame_ms - 3000 | fabs) < 30'
    run -2 ps-why --to 2 --from 3 stream
    [[ $output == *'--to must be later than --from'* ]]
}

@test "--follow names a stutter before another second of the stream has come" {
    play "$TWO_CAUSES"
    mkfifo in out
    ps-why --follow <in >out 3>&- &
    exec 7>in 8<out
    # The first stutter ends at 0.42 s, and tick 130 is at 1.31 s.
    sed '/^130\t/,$d' stream >&7
    read -r -t 60 line <&8
    [ "$line" = '0.33 s    84 ms  working in Load' ]
    sed -n '/^130\t/,$p' stream >&7
    exec 7>&-
    cat <&8 >rest
    wait $!
    diff rest <(ps-why --follow <stream | tail -n +2)
    diff <(tail -n +7 rest) <(ps-why <stream)
}

@test "--follow agrees with the final rows, in TSV and JSON, with or without frames" {
    for source in source=display ''; do
        play "$TWO_CAUSES" -v source="$source" -v pace=23
        ps-why --follow --format tsv stream >table
        [ "$(grep -c '^#' table)" -eq 1 ]
        [ "$(awk -F '\t' '{ print NF }' table | uniq)" = 21 ]
        [ "$(awk -F '\t' '$1 == "stutter" { print $21, $11 }' table | uniq -c | xargs)" = '3 work Load 3 work Collect' ]
        ps-why --follow --format json stream >documents
        jq -se 'length == 7 and .[6].overview.slow_frames == 6 and .[0].function == "Load"' documents
    done
    play "$TWO_CAUSES"
    [ "$(ps-why --follow --from 2.7 stream stream | grep -c ' ms  working in Collect')" -eq 6 ]
    play 'if (f == 90) spend(20000, "", "Load"); if (f == 200) poll(2000, "Pause;")'
    [ "$(ps-why --follow stream | grep ' ms  ' | grep ' s ' | xargs)" = '1.50 s 20004 ms working in Load' ]
}
