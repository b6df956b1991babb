# Samples of the pattern images, written with their labels: `load ../support/patterns`.
#
# A sample is its IP and then its words, innermost first. `~` marks a stale word, and the IP `dll` is in
# kernel32.dll. The frames of `run` and `entry` are added, unless the last word is `.`. A word may end in @OFFSET.

# build_images 'SOURCE [DUMP [GUARD]]'...: for setup_file.
build_images() {
    local image
    for image; do
        # shellcheck disable=SC2086 # the words are its arguments
        "$ROOT/tests/stacks/patterns/build" "$BATS_FILE_TMPDIR/$image" $image
    done
}

# use_image IMAGE: sets $image to its folder.
use_image() {
    image=$BATS_FILE_TMPDIR/$1
}

# raw SAMPLE...: print a stream, and write the stacks that are true of it to `wanted`.
# FLAGS are the samples' flags, and START is the label at which the thread starts, or `unknown`.
raw() {
    printf '%s\n' "$@" | awk -v flags="${FLAGS:--}" -v start="${START:-entry}" \
        -f "$ROOT/tests/stacks/patterns/raw.awk" "$image/symbols" -
}

# resolve full|partial|none [OPTION]...: ps-resolve, with that list of functions.
resolve() {
    local list=()
    [[ $1 == none ]] || list=(--exports "$image/$1")
    ps-resolve --image "$image/game.exe" "${list[@]}" "${@:2}"
}

# Prints each resolved sample as `b` or `-`, and its stack in the labels of the assembly.
stacks() {
    awk -f "$ROOT/tests/stacks/patterns/stacks.awk" "$image/symbols" FS='\t' -
}

# walks SAMPLE...: each gets its true stack, unbroken, in each of IMAGES and LISTS, with and without # lines.
walks() {
    local name list notes status=0
    for name in "${IMAGES[@]}"; do
        use_image "$name"
        raw "$@" >with-notes
        grep -v '^#' with-notes >without-notes
        for list in ${LISTS:-full partial none}; do
            for notes in ${NOTES:-with without}; do
                # shellcheck disable=SC2086 # it may be empty
                resolve "$list" ${OPTION:-} "$notes-notes" 2>messages | stacks |
                    diff wanted - >differences && continue
                echo "image $name, list $list, $notes notes:"
                grep '^[<>]' differences | cut -c 1-200
                status=1
            done
        done
    done
    return "$status"
}
