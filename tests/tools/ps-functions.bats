#!/usr/bin/env bats
# ps-functions: each list format, its traps, and demangling.

load ../support/common

# gives EXPECTED [OPTION]...: the list on standard input gives these lines, here joined by |.
gives() {
    ps-functions "${@:2}" >got
    diff <(tr '|' '\n' <<<"$1") got
}

@test "a plain list is sorted, with the first name at each address" {
    printf '# mine\r\n0x402000 b f\r\n401000 1F operator,  \r\n\r\n402000 9 twin\r\n403000 0' |
        gives '401000 1f operator,|402000 b f|403000 0 FUN_00403000'
    echo '401000 20 f' | gives '401000 20 f'
}

@test "a name does not make its list pass for another format" {
    local row
    for row in 'Move(Actor*, Location, int)' 'f(int, Function name, Start, int)' 'T max<T>(T, T)'; do
        printf '401000 10 %s\n402000 10 g\n' "$row" | gives "401000 10 $row|402000 10 g"
        printf '00401000 T %s\n' "$row" | gives "401000 0 $row"
    done
    printf 'Location\t.text\t00401000\t00000010\n' | gives '401000 10 Location'
}

@test "Ghidra's CSV has decimal sizes, its own escapes and columns in any order" {
    gives $'20 7 a<b,"c">|4011e0 3fb ends\\' <<'EOF'
"Location","Name","Function Size"
"004011e0","ends\","1019"
"ram:0020","a<b\,\"c\">","7"
EOF
}

@test "Ghidra's Symbol Table gives its functions only, with their namespaces" {
    gives '401000 0 Game::Tick|402000 0 Sleep' <<'EOF'
"Name","Location","Type","Namespace"
"Sleep","External[0009d78e]","External Function","KERNEL32.DLL"
"Sleep","00402000","Thunk Function","KERNEL32.DLL"
"Tick","00401000","Function","Game"
"score","00405000","Data Label","Global"
EOF
}

@test "a table that a spreadsheet saved again gives the same functions" {
    printf '\xef\xbb\xbfMy game;;\r\n;;\r\nNAME;location;Function Size\r\na;401000;1.019\r\n;;\r\nb;004015a0;16,00\r\n' |
        gives '401000 3fb a|4015a0 10 b'
    printf '"401000 10 f(int, int)",,\n402000 8 g,,\n' | gives '401000 10 f(int, int)|402000 8 g'
}

@test "an address that a spreadsheet took for a number is reported" {
    for cell in 4.01E+03 4011 4012000; do
        printf 'Name,Location\na,004010a0\nb,%s\n' "$cell" >list
        fails_with 'list:3: the address' ps-functions list
        fails_with 'a spreadsheet took' ps-functions list
    done
    printf 'a,.text,4.01E+03,10\nb,.text,004020A0,10\n' >list
    fails_with 'list:1: the address' ps-functions list
}

@test "IDA's window has hex lengths, with or without its header" {
    printf 'f(int, int)\t.text\t00401000\t00000020\t\t\tR\t.\n' >rows
    gives '401000 20 f(int, int)' <rows
    { printf 'Function name\tSegment\tStart\tLength\n\t\t\t\n' && cat rows; } | gives '401000 20 f(int, int)'
}

@test "IDA's map needs a base, and loses its made-up labels" {
    printf '  Address  Publics by Value\n 0001:00000030  f\n 0001:0000005B  loc_40105B\n 0002:00000000  d\n' >list
    fails_with 'give the image with --image' ps-functions list
    gives '401030 0 f' --base 0x401000 <list
}

@test "an MSVC map gives flagged functions, public or static, whose names may hold spaces" {
    gives '401010 0 _in a b|401030 0 _f' <<'EOF'
 Preferred load address is 00400000
  Address         Publics by Value              Rva+Base     Lib:Object
 0000:00000000       ___safe_se_handler_count   00000000     <absolute>
 0001:00000030       _f                         00401030 f i a.obj
 0002:00000000       _data                      00402000     a.obj
 entry point at        0001:00000030
 Static symbols
 0001:00000010       _in a b 00401010 f   a.obj
EOF
}

@test "nm gives code symbols, not sections, labels or data" {
    printf '%s\n' '00405000 b zero' 'a.o:' '         U puts' '00401000 t .text' '00401000 00000010 T f' \
        '00401020 W g(int, int)' | gives '401000 10 f|401020 0 g(int, int)'
}

@test "a Breakpad file needs a base" {
    printf '%s\n' 'MODULE windows x86 0 a.pdb' 'FUNC m 1000 54 0 f(a b)' '1000 6 57 1' 'PUBLIC 2000 4 <unknown>' >list
    fails_with 'holds RVAs' ps-functions list
    gives '401000 54 f(a b)|402000 0 FUN_00402000' --base 0x400000 <list
}

@test "a damaged row is placed, and the rows before it are printed" {
    printf '401000 10 f\n4020zz 10 g\n' >list
    fails_with 'list:2: the start' ps-functions list
    [[ $output == '401000 10 f' ]]
}

@test "a file that is no list is named for what it is" {
    fails_with 'give it with --image' ps-functions "$EXAMPLE/lantern.exe"
    fails_with 'is empty' ps-functions /dev/null
    echo 'some words' >list
    fails_with 'not a known list' ps-functions list
}

@test "C++ names are demangled, and odd ones disturb no other" {
    need_command llvm-undname
    printf '%x 0 %s\n' 1 '?bad' 2 '?f@A@@QAEXH@Z' 3 --help 4 $'_Z\r1x' 5 __ZN1A1gEi@4 6 _Z1hv@plt >list
    gives '1 0 ?bad|2 0 A::f(int)|3 0 --help|4 0 _Z?1x|5 0 A::g(int)|6 0 h()@plt' <list
    ps-functions list --no-demangle | grep -Fx '5 0 __ZN1A1gEi@4'
}

@test "one run demangles more names than a pipe holds, under a versioned name" {
    need_command llvm-undname
    tool=$(command -v ps-functions)
    mkdir bin
    printf '#!/bin/sh\necho >>runs\nexec %s "$@"\n' "$(command -v llvm-undname)" >bin/llvm-undname-19
    chmod +x bin/*
    seq -f '%.0f 0 ?Method@Class@Namespace@@QAEXH@Z' 50000 >list
    PATH=$PWD/bin "$tool" list >got
    [[ $(grep -c 'Namespace::Class::Method(int)$' got) -eq 50000 && $(wc -l <runs) -eq 1 ]]
}

@test "names stay raw if the demangler is missing, and with a warning if it breaks" {
    tool=$(command -v ps-functions)
    mkdir bin
    echo '1 0 ?f@@YAXXZ' >list
    run -0 env PATH="$PWD/bin" "$tool" list
    [[ $output == '1 0 ?f@@YAXXZ' ]]
    printf '#!/bin/sh\nexit 1\n' >bin/llvm-undname
    chmod +x bin/*
    run -0 env PATH="$PWD/bin" "$tool" list
    [[ $output == *'stay mangled'*'1 0 ?f@@YAXXZ' ]]
}

@test "a short name that stands for an endless one stays mangled" {
    name=_Z1f1AIiE
    for earlier in 0 1 2 3 4 5 6 7 8 9 A B C D E F G H I J K L M N O P Q R S T U V W X Y Z; do
        name+=S_IS${earlier}_S${earlier}_E
    done
    printf '1 0 %s\n2 0 %s\n' "$name" "${name:0:19}" >list
    gives "1 0 $name|2 0 f(A<int>, A<A<int>, A<int> >)" <list
}

@test "lists from public projects give their known counts and values" {
    need_shared
    local file base count line
    while read -r file base count line; do
        echo "checking $file"
        ps-functions "$SHARED/lists/$file"* --base "$base" >got
        [[ $(wc -l <got) -eq $count ]]
        grep -Fx "$line" got
        ps-functions got | cmp - got
    done <<'EOF'
libtengine 0x0 262 80000400 88 romMain
blacktiger 0x0 77 66 a NMI_ISR
comlink 0x0 29 4011e0 3fb InitOnce
eliproject 0x0 13 402f98 0 thunk_FUN_00402728
cavestory 0x401000 1421 412420 0 _WinMain@16
keeperfx 0x401000 1403 402dd0 0 process_tasks
openjkdf2 0x0 3185 401ee0 34b jkGame_Update
ce-minimal 0x0 160 414780 0 ___raise_securityfailure
bunnymod 0x0 3292 10001050 0 _weapon_crossbow
hlrally 0x0 3081 100017e0 0 _EV_FireGlock1
esp-test 0x0 2704 401481f8 54 wpa_eapol_key_mic
breakpad 0x0 162 1000 54 main
dumpsyms 0x0 47 1000 13 pre_c_init
EOF
    fails_with 'iconv -f UTF-16' ps-functions "$SHARED/lists/xeneva-nm-utf16.txt"
}

@test "a name that holds another layout's mark does not make a list that layout" {
    printf '401000 10 a#include <idc.idc>\n401010 10 b\n' >list
    ps-functions list | diff list -
}
