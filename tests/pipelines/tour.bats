#!/usr/bin/env bats
# The hunt in profstream(7) can be followed as it is written.
load ../support/common

@test "each command of the tour prints the lines that the manual shows" {
    cp -r "$EXAMPLE"/{lantern.exe,lantern.samples,exports} .
    sed -n '/^\.Ss Hunting/,/^\.Sh /p' "$ROOT/man/profstream.7" | sed -n '/^\.Bd/,/^\.Ed/{/^\./!p}' |
        awk '/^\$ / || continued { continued = /\|$/; sub(/^\$ /, ""); print >"commands"; next } { print >"shown" }'
    bash -e -o pipefail commands >printed 2>warnings
    [ ! -s warnings ]
    [ "$(wc -l <shown)" -ge 5 ]
    run -1 grep -vxFf printed shown
}
