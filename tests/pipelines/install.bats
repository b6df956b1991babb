#!/usr/bin/env bats
# The tarball, built and installed outside the checkout.
# Seconds: 12

load ../support/common

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    make -s -C "$ROOT" dist TARBALL="$PWD/source.tar.gz"
    tar -xzf source.tar.gz
    mv profstream-* source
    in_source -j2 all
}

# Unoptimised, for a quick build, and free of the settings that built the tools under test.
in_source() {
    env -u BUILD -u CC make -s -C "$BATS_FILE_TMPDIR/source" CFLAGS=-O0 "$@"
}

@test "installed from the tarball, the tools run the demo pipeline" {
    in_source install PREFIX="$PWD/prefix"
    cp -r "$BATS_FILE_TMPDIR/source/examples/lantern" .
    pipeline='ps-decode lantern.samples | ps-resolve --image lantern.exe --exports exports | ps-tally'
    cd lantern
    PATH=$BATS_TEST_TMPDIR/prefix/bin "$BASH" -o pipefail -c "$pipeline" >installed
    grep Render_BindTextures installed
    bash -o pipefail -c "$pipeline" | cmp - installed
}

@test "make demo prints the screen that the README shows, and says where its page is" {
    run -0 --separate-stderr in_source demo
    [[ ${stderr?} != *ps-resolve:* ]]
    sed -n '/^    [0-9]* frames in /,/^    *ps-tick --slow/s/^    //p' "$ROOT/README.md" >shown
    [ "$(wc -l <shown)" -ge 10 ]
    grep 'Where lantern.exe loses time' "${lines[-1]#*browser: }"
    grep . <<<"$output" | sed '$d' | tail -n "$(wc -l <shown)" | diff shown -
}

@test "install stages each tool with its page and completion, and uninstall leaves no file" {
    in_source install DESTDIR="$PWD/my stage" PREFIX=/opt/ps
    prefix="my stage/opt/ps"
    for source in "$ROOT"/cmd/ps-*.c; do
        tool=$(basename "$source" .c)
        [ -x "$prefix/bin/$tool" ]
        cmp "$prefix/share/man/man1/$tool.1" "$ROOT/man/$tool.1"
        grep "^complete .* $tool" "$prefix/share/bash-completion/completions/$tool"
    done
    [ -f "$prefix/share/man/man5/profstream.5" ]
    diff -r "$ROOT/cmd/ghidra" "$prefix/share/profstream/ghidra"
    cmp "$ROOT/cmd/ida/profstream.py" "$prefix/share/profstream/ida/profstream.py"
    in_source uninstall DESTDIR="$PWD/my stage" PREFIX=/opt/ps
    [ -z "$(find 'my stage' ! -type d)" ]
}

@test "an object is built again when the flags change, and only then" {
    object=$PWD/build/obj/cmd/ps-decode.o
    in_source BUILD="$PWD/build" "$object"
    touch mark
    in_source BUILD="$PWD/build" "$object"
    [ ! "$object" -nt mark ]
    cp "$object" before
    in_source BUILD="$PWD/build" CFLAGS=-g "$object"
    run -1 cmp "$object" before
}

@test "deps installs only what is missing, and without apt names it all" {
    mkdir bin
    run -0 env PATH="$PWD/bin" "$ROOT/tests/deps"
    [[ $output == *'no apt-get'*libzydis-dev* ]]
    # shellcheck disable=SC2016 # the stand-ins expand these
    {
        echo '[ "$4" = jq ] || echo installed' >bin/dpkg-query
        echo 'echo "apt-get $*"' >bin/apt-get
        echo '"$@"' >bin/sudo
    }
    chmod +x bin/*
    PATH=$PWD/bin:$PATH run -0 "$ROOT/tests/deps"
    [[ ${lines[-1]} == 'apt-get install '*'--no-install-recommends jq' ]]
}
