#!/usr/bin/env bats
# What holds of seeded random streams and programs. awk works out each answer.
load ../support/common

SEEDS=(1 2 3 4 5)

# random_stream SEED: two captures with gaps, threads that come and go, recursion and outside leaves.
random_stream() {
    awk -v seed="$1" -v OFS='\t' '
        function below(n) { return int(rand() * n) }
        function put(tid,    stack, depth, f, outside) {
            outside = !below(3)
            for (depth = below(6) + !outside; depth > 0; depth--) {
                f = below(12)
                stack = stack sprintf(";f%d (0x%x)", f, 4198400 + 256 * f)
            }
            if (outside) stack = stack ";[library" below(3) ".dll]"
            print tick, tick * 1000, int(tick / 7), tid, (tid == 1 ? "m" : "x") (outside ? "o" : ""),
                "0x00401000", "-", "-", below(4), substr(stack, 2)
        }
        BEGIN {
            srand(seed)
            for (capture = 0; capture < 2; capture++) {
                print "#profstream 1"
                for (tick = 0; tick < 300; tick += 1 + !below(20))
                    for (tid = 1; tid <= 4; tid++)
                        if (tid == 1 || below(tid)) put(tid)
            }
        }'
}

# agrees PROGRAM: standard input has the `KEY<tab>COUNT` lines that the program counts in `n` from `stream`.
# It sees each sample's labels in f[1..depth], and can count a key once a sample with once().
agrees() {
    awk -F '\t' -v OFS='\t' '
        function once(key) { if (last[key] != NR) n[key]++; last[key] = NR }
        /^#/ { next }
        { depth = split($10, f, ";") }
        '"$1"'
        END { for (key in n) print key, n[key] }' stream | sort >wanted
    [[ -s wanted ]] && sort | diff wanted -
}

# shellcheck disable=SC2016 # awk expands them
@test "every sample is counted once in folded stacks, self times and traces" {
    for seed in "${SEEDS[@]}"; do
        random_stream "$seed" >stream
        ps-fold stream | sed -E 's/ ([0-9]+)$/\t\1/' | agrees '{ n["thread " $4 ";" $10]++ }'
        # ps-diff weighs each capture by its own interval, so it gets the second alone.
        sed '1d; 2,/^#profstream/d' stream >second
        ps-diff --folded --merge-threads second second | sed -E 's/ ([0-9]+) \1$/\t\1/' |
            agrees '{ captures += $1 < tick; tick = $1 } captures { n[$10]++ }'
        ps-tally --format tsv stream | awk -F '\t' '$2 == "self" { print $1, $7 "\t" $3 }' |
            agrees '{ n[$4 " " ($5 ~ /o/ ? "[outside game code]" : f[depth])]++ }'
        ps-calls --traces --format tsv stream | awk 'NR > 1 { n[$3]++ } END { for (t in n) print t "\t" n[t] }' |
            agrees '{ n[$4]++ }'
    done
}

# shellcheck disable=SC2016 # awk expands them
@test "recursion counts a function, and a call, once a sample" {
    for seed in "${SEEDS[@]}"; do
        random_stream "$seed" >stream
        ps-tally --format tsv stream | awk -F '\t' '$2 == "inclusive" { print $1, $7 "\t" $3 }' |
            agrees '{ for (i = 1; i <= depth - ($5 ~ /o/); i++) once($4 " " f[i]) }'
        ps-calls --format tsv stream | awk -F '\t' 'NR > 1 { print $3, $4 "\t" $1 }' |
            agrees '{ for (i = 1; i < depth; i++) once(f[i] " " f[i + 1]) }'
    done
}

# shellcheck disable=SC2016 # awk expands them
@test "ps-tick counts each other thread once in each tick that the main one spends outside" {
    for seed in "${SEEDS[@]}"; do
        random_stream "$seed" >stream
        ps-tick --format tsv stream | awk -F '\t' 'NR > 1 { n[$3] += $5 } END { for (t in n) print t "\t" n[t] }' |
            agrees '$4 == 1 { waits = $5 ~ /o/ } $4 != 1 && waits { n[$4]++ }'
    done
}

# random_program SEED: 80 functions with large frames, each of which calls three later ones, or some leaves.
# It writes the assembly to game.s, and prints a line for each call: its caller, its place and its callee.
random_program() {
    awk -v seed="$1" 'BEGIN {
        srand(seed)
        print ".intel_syntax noprefix\n.globl f0" >"game.s"
        for (f = 0; f < 80; f++) {
            printf ".balign 16, 0xcc\nf%d: sub esp, 0x100\nf%d.ip: nop\n", f, f >"game.s"
            for (place = 0; place < 3 && f < 70; place++) {
                callee = f + 1 + int(rand() * 10)
                printf "call f%d\nf%d.%d:\n", callee, f, place >"game.s"
                print f, place, callee
            }
            print "add esp, 0x100\nret" >"game.s"
        }
    }'
}

# plant SEED: prints raw samples of random paths from f0, and writes their return addresses to `wanted`.
# A stale word is no return address at all, or is that of a call to a function which is not on the path.
plant() {
    awk -v seed="$1" -v OFS='\t' '
        function below(n) { return int(rand() * n) }
        function stale(    words, count, f, place) {
            for (count = below(6); count > 0; count--) {
                f = below(70)
                place = below(3)
                words = words "," at["f" f "." (on_path[callee[f, place]] == tick ? "ip" : place)]
            }
            return words
        }
        NR == FNR { sub(/^0+/, "", $1); at[$3] = $1; next }
        { callee[$1, $2] = $3 }
        END {
            srand(seed)
            print "#thread tid=1 start=0x" at["f0"]
            for (tick = 1; tick <= 300; tick++) {
                for (depth = f = 0; f < 70 && (depth == 0 || below(12)); depth++) {
                    place = below(3)
                    path[depth] = at["f" f "." place]
                    on_path[f = callee[f, place]] = tick
                }
                for (words = truth = ""; depth-- > 0; truth = truth "," path[depth])
                    words = words stale() "," path[depth]
                print tick, 0, "-", 1, "-", "0x" at["f" f ".ip"], "-", substr(words stale(), 2), "-", "-"
                print "-", substr(truth, 2) >"wanted"
            }
        }' symbols calls
}

@test "a planted chain is found, unbroken, among stale words that cannot link" {
    need_command i686-w64-mingw32-as
    for seed in "${SEEDS[@]}"; do
        random_program "$seed" >calls
        i686-w64-mingw32-as -o game.o game.s
        i686-w64-mingw32-ld -e f0 -o game.exe game.o
        i686-w64-mingw32-nm game.exe >symbols
        i686-w64-mingw32-strip game.exe
        plant "$seed" >raw
        [ "$(wc -l <wanted)" -eq 300 ]
        ps-resolve --image game.exe raw | cut -sf 5,8 | diff wanted -
    done
}
