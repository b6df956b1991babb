#!/usr/bin/env bats
# How ps-resolve finds its image and exports, refuses the wrong ones, and applies the classic rule.

load ../support/common
load ../support/images

setup_file() {
    mkdir "$BATS_FILE_TMPDIR/start"
    cd "$BATS_FILE_TMPDIR/start" || return
    cp -r "$EXAMPLE/exports" .
    mkdir images
    cp "$EXAMPLE/lantern.exe" images/any
    { cat images/any && echo; } >images/dump
    ps-decode "$EXAMPLE/lantern.samples" | sed -n 1,200p >raw
    ps-resolve --image images/any --exports exports raw | cut -sf 10 >stacks
    grep -q 'Game_Frame (0x' stacks
}

setup() {
    common_setup
    cp -r "$BATS_FILE_TMPDIR"/start/* .
}

hash_of() {
    sha256sum <"$1" | cut -c -64
}

@test "the image is found by its hash, through the environment" {
    PS_IMAGES=images PS_EXPORTS=exports ps-resolve raw | cut -sf 10 | diff stacks -
}

@test "a catalogue leads to the dump" {
    printf 'build_id\tsha256\tlayout\trecipe_from\nb\t%s\tL\t-\n' "$(hash_of images/any)" >builds.tsv
    printf 'image_id\tsha256\tbuild_id\tcode_image\nd\t%s\tb\t-\n' "$(hash_of images/dump)" >images.tsv
    ps-resolve --catalogue . --images images raw | grep "^#image .*sha256=$(hash_of images/dump)"
}

@test "the wrong image or exports are refused, unless forced" {
    fails_with "$(hash_of images/any)" ps-resolve --image images/dump raw
    sed -i "s/$(hash_of images/any)/$(hash_of images/dump)/" exports/*
    fails_with 'describes another image' ps-resolve --image images/any --exports exports raw
    ps-resolve --image images/dump --exports exports --force raw | cut -sf 10 | diff stacks -
}

@test "a NUL byte in a catalogue or an export cuts no name short" {
    printf 'build_id\tsha256\tlayout\trecipe_from\nre\0tail\t%064d\tgold\t-\n' 0 >builds.tsv
    fails_with 'builds.tsv:2: a NUL byte' ps-resolve --images images --catalogue . raw
    sed -i '2s/"name":"./&\x00/' exports/*.functions.jsonl
    fails_with 'functions.jsonl:2: a NUL byte' ps-resolve --image images/any --exports exports raw
}

@test "a truncated export, and a repeated address, are errors" {
    sed -i '$d' exports/*.functions.jsonl
    fails_with truncated ps-resolve --image images/any --exports exports raw
    sed -i 2p exports/*.functions.jsonl
    fails_with repeated ps-resolve --image images/any --exports exports raw
}

# Functions of 16 bytes from 0x401000: a calls leaf, b calls a, c calls through a pointer, d calls a thunk,
# and e calls into another section.
small_program() {
    need_command gcc
    gcc -nostdlib -static -Wl,-Ttext=0x401000,-e,leaf -o small -x assembler - <<'S'
leaf: .globl leaf; ret; .balign 16
a: call leaf; .balign 16
b: call a; .balign 16
c: call *%rax; .balign 16
d: call t; .balign 16
e: call away; .balign 16
t: ret; .balign 16
.section .away, "ax"
away: ret
S
    local name va=$((0x401000))
    rm exports/*
    {
        echo "{\"kind\":\"image\",\"program_sha256\":\"$(hash_of small)\",\"functions\":7}"
        for name in leaf a b c d e t; do
            printf '{"kind":"function","va":"0x%x","name":"%s","size":16,"thunk":%s}\n' $va $name \
                "$([ $name = t ] && echo true || echo false)"
            va=$((va + 16))
        done
        echo '{"kind":"end","functions":7}'
    } >exports/small.functions.jsonl
}

# classic WORD...: the count dropped, and the names, for a sample in `leaf`.
classic() {
    sample 401000 "$@" | ps-resolve --method classic --image small --exports exports | cut -sf 9,10 |
        sed 's/ ([^)]*)//g; s/\t/ /'
}

@test "each clause of the classic rule" {
    small_program
    [ "$(classic 401014 401015 401025)" = '0 b;a;leaf' ]
    [ "$(classic 401032 401015)" = '1 a;leaf' ]
    [ "$(classic 401015 401032 401025)" = '1 b;a;leaf' ]
    [ "$(classic 401045)" = '0 d;leaf' ]
    [ "$(classic 401055)" = '0 e;leaf' ]
    [ "$(classic 401025)" = '1 leaf' ]
    [ "$(classic 401032 401032)" = '0 c;leaf' ]
}

@test "a relocated exe is placed by the stream or by --base" {
    small_program
    sample 901000 901015 >moved
    local wanted='a (0x401010);leaf (0x401000)'
    [ "$(stack --image small --exports exports --base 0x900000 moved)" = "$wanted" ]
    [ "$(sed '1i#capture base=0x900000' moved | stack --image small --exports exports)" = "$wanted" ]
    sed 's/000\t-/000\tsmall+0x1000/' moved >located
    fails_with '--base 0x900000' ps-resolve --image small --exports exports located
}

@test "a name forges no frame or field, and --also adds the translation" {
    small_program
    printf '%s\n' '{"va":"0x401000","names":[{"name":"x;y\tz"}],"translations":[{"image":"v2","va":"0x5"}]}' \
        >exports/small.annotate.jsonl
    [ "$(sample 401000 401015 | stack --image small --exports exports --also v2)" = \
        'a (0x401010) [v2 -];x:y?z (0x401000) [v2 0x00000005]' ]
}

@test "a catalogue that does not lead to one dump says why" {
    local exe dump
    exe=$(hash_of images/any) dump=$(hash_of images/dump)
    builds() { printf '%s\n' build_id,sha256,layout,recipe_from "$@" | tr , '\t' >builds.tsv; }
    images() { printf '%s\n' image_id,sha256,build_id,code_image "$@" | tr , '\t' >images.tsv; }
    refuses() { fails_with "$1" ps-resolve --catalogue . --images images raw; }
    images "d,$dump,b,-"
    builds "b,$dump,L,-" && refuses "lists no build with the capture's SHA-256, $exe"
    builds "b,$exe,-,-" && refuses 'build b has no layout'
    builds "b,$exe,L,$dump" && refuses 'lists no dump'
    builds "b,$exe,L,-" "b,$dump,L,-" && refuses 'builds.tsv:3: the build_id b is listed twice'
    builds "b,${exe}0,L,-" && refuses 'builds.tsv:2: sha256 must be 64 hex digits'
    builds "b,$exe,L,-"
    images "d,$dump,b,-" "e,$exe,b,-" && refuses 'both d and e are dumps of layout L'
    images "d,$dump,b,other" && refuses 'lists no dump'
    images "d,${dump//?/0},b,-" && refuses 'images: holds no image with the SHA-256 of the catalogued dump'
    cut -f 1-3 images.tsv >short && mv short images.tsv && refuses 'images.tsv:1: the header has no column code_image'
}

@test "a damaged export is refused, with its line" {
    local file=exports/lantern.functions.jsonl
    mv "$file" whole
    refuses() { fails_with "$1" ps-resolve --image images/any --exports exports raw; }
    sed 1d whole >"$file" && refuses "$file:1: an export must start with its image record"
    sed 3d whole >"$file" && refuses 'it is truncated or damaged'
    sed '$p' whole >"$file" && refuses 'a record follows the end record'
    sed '3s/"0x/"zz/' whole >"$file" && refuses "$file:3: va must be a hex address"
    sed '3s/}$//' whole >"$file" && refuses "$file:3: not one whole JSON object"
    head -c 1000 whole >"$file" && refuses 'the file ends inside this record'
}

@test "bad words are an error though the resolver parses them late" {
    awk -F'\t' -v OFS='\t' 'NR == 100 { $8 = $8 ",xyz" } 1' raw >bad
    fails_with 'bad:100: field 8 (words) must be hex numbers' ps-resolve --image images/any bad
}

@test "a thread id that comes back with another start is not answered from memory" {
    local sample
    sample=$(grep -m 1 -P '^\d+\t\d+\t\d+\t256\t' raw)
    { grep '^#' raw && printf '%s\n' "$sample" "$sample" "$sample" && grep '^#thread tid=260' raw | sed s/260/256/ &&
        echo "$sample"; } | ps-resolve --image images/any | cut -sf 5 | tr '\n' ' ' >flags
    [ "$(<flags)" = 'o o o ob ' ]
}

@test "a dump stays loaded when its exe's #module line comes late" {
    { grep -v '^#module.*lantern.exe' raw && grep '^#module.*lantern.exe' raw && grep -v '^#' raw; } |
        ps-resolve --image images/any --exports exports | cut -sf 10 | diff <(cat stacks stacks) -
}
