#!/usr/bin/env bats
# ps-why --html, and the causes on the Firefox export's markers, on made-up games.
# shellcheck disable=SC2016 # awk expands them
load ../support/common

# play FRAMES SCRIPT: a game whose ordinary frame takes 16 ms, into the file `stream`. The awk SCRIPT runs in each
# frame, `f`, and can call spend(MS, FLAGS, STACK). If it sets `file`, the main thread is reading that.
play() {
    awk -v OFS='\t' -v tick=0 -v frames="$1" '
        function spend(ms, flags, stack,    end) {
            for (end = tick + ms / 2; tick < end; tick++) {
                if (file) print "#io tick=" tick " tid=1 ticks=1 call=read file=" file
                print tick, tick * 2000, f, 1, "m" flags, "0x00401000", "-", "-", 0, "main;Frame;" stack
            }
            file = ""
        }
        BEGIN {
            print "#profstream 1\n#capture period_us=2000 main=1"
            print "#system kernel=6.1-alice cpu=Fast%20<b>CPU cores=4 wine=9.0"
            print "#image module=game.exe base=0x400000 build_id=c0ffee path=/home/alice/Secret%20Games/game.exe"
            print "#build base=0x10000 size=0x1000 build_id=abc123"
            print "#module base=0x10000 size=0x1000 name=libc.so.6 path=/home/alice/lib/libc.so.6"
            print "#module base=0x20000 size=0x1000 name=iris_dri.so\n#module base=0x30000 size=0x1000 name=idle.so"
            for (f = 0; f < frames; f++) {
                print "#frame number=" f " us=" tick * 2000
                spend(16, "", "Physics")
                '"$2"'
            }
            print "#recorded ticks=" tick " us=1000000 cost_us=12500"
        }' >stream
}

has() {
    for text; do grep -F -- "$text" page.html >/dev/null || { echo "missing: $text" && return 1; }; done
}

@test "the page has the answer, the pictures and the facts, and the usual output is unchanged" {
    play 200 'if (f % 50 == 20) { spend(36, "", "Collect;Mark"); spend(24, "", "Collect;Sweep") }
              if (f % 40 == 5) spend(40, "wo", "Load;[libc.so.6!read]")'
    ps-why --format json --html page.html stream >with
    ps-why --format json stream | cmp - with
    has 'Where game.exe loses time' '1. 4 frames, 240 ms lost: working in Collect' '2. 5 frames, 200 ms lost' \
        'worst frame: 76 ms' '<title>60%: Mark<' '<title>40%: Sweep<' 'Start at <code>Collect<' \
        'game.exe <small>build id c0ffee' 'libc.so.6 <small>build id abc123' iris_dri.so '<dd>9.0<' '500 Hz' 1.25%
    [ "$(grep -c '^<g class=c0>.*>1</text>' page.html)" = 4 ]
    [ "$(grep -c '^<g class=c1>.*>2</text>' page.html)" = 5 ]
    run -1 grep -E 'idle\.so|%: Physics|<script|http:|https:' page.html
}

@test "the page has no folder and no user name" {
    play 200 'if (f % 50 == 20) { file = "/home/alice/Secret%20Games/alice.sav"; spend(60, "wo", "Load;[libc.so.6!read]") }
              if (f % 50 == 30) spend(40, "", "jit!run C:\\users\\Bob Secret\\mods\\ai.lua:7")
              if (f % 50 == 40) spend(90, "", "jit!scan /home/carol")'
    mkdir Secret && mv stream Secret/alice.stream
    ps-why --html page.html "$PWD/Secret/alice.stream" | grep 'reading /home/alice/Secret'
    has 'reading .../USER.sav' '.../ai.lua:7' '6.1-USER'
    run -1 grep -iE 'alice|bob|carol|secret|/home' page.html
}

@test "the page stays under 1 MB with many causes, long names and deep stacks" {
    play 600 'if (f % 10 == 5) for (i = 0; i < 30; i++) {
                  name = sprintf("%100s", ""); gsub(/ /, "\\&", name); stack = "Job" int(f / 10) % 20
                  for (k = 0; k < 12; k++) stack = stack ";f" int(f / 10) % 20 "_" i "_" k name
                  spend(2, "", stack)
              }'
    ps-why --html page.html stream >screen
    has 'no room for cause' '</html>'
    [ "$(wc -c <page.html)" -lt 1000000 ]
}

@test "a failure leaves the old page, and the page is never standard output or the input" {
    play 20 ''
    echo old >page.html
    run -2 ps-why --html - stream
    run -2 ps-why --html stream stream
    run -1 ps-why --html page.html --from 100 stream
    [ "$(cat page.html)" = old ]
}

@test "names stay text, also in Chromium" {
    play 200 'if (f % 50 == 20) spend(60, "", "<img src=x onerror=alert(1)>&lt</title>")'
    ps-why --html page.html stream >screen
    has '&lt;img src=x onerror=alert(1)&gt;&amp;lt' 'Fast &lt;b&gt;CPU'
    run -1 grep -E '<img|<b>' page.html
    command -v chromium || skip "needs chromium"
    flags=(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
        --disable-component-update --disable-sync --user-data-dir="$PWD/profile")
    if [ "$(id -u)" = 0 ]; then flags+=(--no-sandbox); fi
    HOME=$PWD chromium "${flags[@]}" --dump-dom "file://$PWD/page.html" >dom
    grep '<text x="4" y="14">&lt;img src=x' dom
    grep '</footer>' dom
    run -1 grep -E '<img|<b>' dom
}

@test "the Firefox export has each stutter's cause on its marker" {
    play 200 'if (f % 50 == 20) spend(60, "", "Collect")'
    ps-export -o game.json stream
    run -0 jq -c '[.threads[0].markers.data[] | select(.cause)] | map(.number), (map(.cause) | unique)' game.json
    [ "$output" = $'["20","70","120","170"]\n["working in Collect"]' ]
}
