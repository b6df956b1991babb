#!/usr/bin/env bats
# What every tool's command line has in common. Each test covers every tool in cmd/.

load ../support/common

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    ps-decode "$EXAMPLE/lantern.samples" >raw
    ps-resolve --image "$EXAMPLE/lantern.exe" --exports "$EXAMPLE/exports" raw >resolved
}

# each_tool FUNCTION: call it with $tool set to each in turn.
each_tool() {
    local source
    for source in "$ROOT"/cmd/ps-*.c; do
        tool=${source##*/} tool=${tool%.c}
        echo "checking $tool"
        "$1"
    done
}

# Runs $tool so that it writes a result. A tool that needs more than a resolved stream gets a case here.
produce() {
    local program=(--image "$EXAMPLE/lantern.exe" --exports "$EXAMPLE/exports")
    case $tool in
    ps-decode) "$tool" "$EXAMPLE/lantern.samples" ;;
    ps-diff) "$tool" "$BATS_FILE_TMPDIR/resolved" "$BATS_FILE_TMPDIR/resolved" ;;
    ps-export) "$tool" --format firefox "$BATS_FILE_TMPDIR/resolved" ;;
    ps-functions) "$tool" --image "$EXAMPLE/lantern.exe" ;;
    ps-profdata) "$ROOT/tests/support/write-profdata" 13 <<<'main 1 1' | "$tool" ;;
    ps-record) "$tool" -- sleep 0.3 ;;
    ps-resolve) "$tool" "${program[@]}" "$BATS_FILE_TMPDIR/raw" ;;
    ps-report) "$tool" "${program[@]}" "$EXAMPLE/lantern.samples" ;;
    *) "$tool" "$BATS_FILE_TMPDIR/resolved" ;;
    esac
}

# Turns mdoc lines into the long options that they name, less the two that every tool has.
mdoc_options() {
    sed -E 's/\\-/-/g; s/Fl Fl /Fl -/g' | { grep -oE 'Fl -[a-z0-9-]+' || true; } | sed 's/Fl /-/' | own_options
}

own_options() {
    sed '/^--help$/d; /^--version$/d' | sort -u
}

# completions WORD...: what bash offers for the last word.
completions() {
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
    # shellcheck source=../../cmd/completion.bash
    source "$BUILD/completion.bash"
    _profstream "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[*]}"
}

@test "--help fits one screen, and has an example" {
    check() {
        "$tool" --help >usage 2>message
        [[ ! -s message && $(head -n 1 usage) == "usage: $tool "* ]]
        [[ $(wc -l <usage) -le 24 && $(wc -L <usage) -le 80 ]]
        grep -A 1 '^example' usage | grep -- "$tool"
    }
    each_tool check
}

@test "--help and the man page name the same options" {
    check() {
        "$tool" --help >usage
        [ -s usage ]
        sed -nE 's/^  (-., )?(--[a-z0-9-]+).*/\2/p' usage | own_options >offered
        mdoc_options <"$ROOT/man/$tool.1" >mentioned
        sed -n '/^\.It Fl/p' "$ROOT/man/$tool.1" | mdoc_options >described
        run -0 comm -23 offered mentioned
        [ -z "$output" ]
        run -0 comm -13 offered described
        [ -z "$output" ]
    }
    each_tool check
}

@test "--version names the tool and the release" {
    check() {
        run -0 "$tool" --version
        [ "$output" = "$tool (profstream) $(sed -n 's/^VERSION := //p' "$ROOT/Makefile")" ]
    }
    each_tool check
}

@test "misuse exits 2, and points to --help on stderr" {
    check() {
        for option in --no-such-option -@ --version=1; do
            run -2 --separate-stderr "$tool" "$option"
            # shellcheck disable=SC2154 # run sets it
            [[ -z $output && $stderr == "$tool: "*"(see $tool --help)" ]]
        done
    }
    each_tool check
}

@test "a missing, empty or wrong value is misuse" {
    for option in --top --top= --top=x --top=-1 --format=xml; do
        run -2 ps-tally "$BATS_FILE_TMPDIR/resolved" "$option"
        [[ $output == "ps-tally: ${option%=*} "* ]]
    done
}

@test "-- ends the options" {
    cp "$EXAMPLE/lantern.samples" ./--help
    ps-decode -- --help | cmp - "$BATS_FILE_TMPDIR/raw"
}

@test "with a terminal for input, a tool says how to use it and does not wait" {
    need_command script
    check() {
        PS_IMAGES=$EXAMPLE PS_EXPORTS=$EXAMPLE/exports run -2 timeout 20 script -qec "$tool" /dev/null
        [[ $output == "$tool: "*"(see $tool --help)"* ]]
    }
    each_tool check
}

@test "a closed pipe ends a tool silently, even where SIGPIPE was ignored" {
    mkfifo pipe
    # The first descriptor lets the second open; closing it leaves a pipe with no reader.
    exec 7<>pipe
    exec 8>pipe 7<&-
    check() {
        status=0
        (trap '' PIPE && produce >&8 2>message) || status=$?
        [[ $status == 141 && ! -s message ]]
    }
    each_tool check
}

@test "a full disk is an error, said once" {
    check() {
        status=0
        produce >/dev/full 2>message || status=$?
        [[ $status == 1 && $(<message) == "$tool: stdout: cannot write: No space left on device" ]]
        status=0
        "$tool" --help >/dev/full || status=$?
        [ "$status" -eq 1 ]
    }
    each_tool check
}

@test "completion offers options, choices, folders and files" {
    mkdir 'my folder'
    touch 'my file'
    [ "$(completions ps-tally --me)" = --merge-threads ]
    [ "$(completions ps-tally --format t)" = 'text tsv' ]
    [ "$(completions ps-tally --format = j)" = json ]
    [ "$(completions ps-tally --top m)" = '' ]
    [ "$(completions ps-resolve --exports m)" = 'my folder' ]
    [ "$(completions ps-resolve --image 'my fi')" = 'my file' ]
    [ "$(completions ps-tally --merge-threads 'my fi')" = 'my file' ]
}

@test "completion offers a command after ps-record's --, and leaves that command's options alone" {
    touch 'my file'
    [ "$(completions ps-record -- ps-fol)" = ps-fold ]
    [ "$(completions ps-record -- wine 'my fi')" = 'my file' ]
    [ "$(completions ps-record -- wine --h)" = '' ]
    [ "$(completions ps-tally -- 'my fi')" = 'my file' ]
}

@test "completion knows every tool" {
    check() {
        [ "$(completions "$tool" --vers)" = --version ]
        [ "$(completions "$tool" --hel)" = --help ]
        bash -o pipefail -c 'source "$BUILD/completion.bash" && complete -p "$1"' - "$tool"
    }
    each_tool check
}
