#!/usr/bin/env bats
# shellcheck disable=SC2016 # names and messages hold $ and `
# ps-functions: the layouts that projects keep, and those that could be taken for another.

load ../support/common
load ../support/lists

# gives EXPECTED [OPTION]...: the list on standard input gives these lines, here joined by |.
gives() {
    ps-functions --no-demangle "${@:2}" >got
    diff <(tr '|' '\n' <<<"$1") got
}

lines() {
    printf '%s\n' "$@"
}

@test "decimal sizes are told by where the next function starts, or by --sizes" {
    lines '401000 32 f' '401020 16 g' >list
    gives '401000 20 f|401020 10 g' <list 2>message
    grep 'decimal' message
    gives '401000 32 f|401020 16 g' --sizes hex <list
    lines '401000 32 f' '401040 16 g' | gives '401000 32 f|401040 16 g'
    lines $'Start\tSize\tName' $'401000\t32\tf' | gives '401000 32 f'
    echo '401000 32 f' | gives '401000 20 f' --sizes decimal
}

@test "the image tells decimal sizes where the functions lie far apart" {
    list_as decimal "$EXAMPLE" | awk 'NR % 40 == 0' >sparse
    ps-functions sparse --sizes decimal >expected
    ps-functions sparse --image "$EXAMPLE/lantern.exe" | grep -Fxf expected | cmp - expected
}

@test "an end is told from a size, and a last byte from the next" {
    lines '401000 401020 f' '401020 40102a g' | gives '401000 20 f|401020 a g'
    lines start,end,name 401000,40101f,f 401020,40102f,g 401030,401034,h | gives '401000 20 f|401020 10 g|401030 5 h'
    echo '10 30 f' | gives '10 20 f' --sizes end
}

@test "rows with a further number are refused, not read as names" {
    lines '401000 401020 20 f' '401020 401030 10 g' >list
    fails_with 'ambiguous which is the size' ps-functions list
}

@test "a header's columns may be in any order, and its data rows are left out" {
    lines '// mine' 'size|Type|symbol|addr|name' '164|library|_atol|4010a0|' '4|global||470000|g' '|stub|?f@@|401000|f' |
        gives '401000 0 f|4010a0 a4 _atol'
    lines RVA,Name 0x1000,f >list
    fails_with 'holds RVAs' ps-functions list
    gives '401000 0 f' --base 0x400000 <list
    lines address,what 0x401000,f >list
    fails_with 'if that is' ps-functions list
}

@test "the columns of a table without a header are told by their cells" {
    lines 'f,0x1000,0x401000,0x20,__cdecl' 'add,0x1020,0x401020,0x1a,__stdcall' 'h,0x1040,0x401040,0x8,' |
        gives '401000 20 f|401020 1a add|401040 8 h'
    lines 'function;f;00401000' 'global;g;00470000' | gives '401000 0 f'
    lines .text,0x401000,f .data,0x470000,g | gives '401000 0 f'
    lines void,__cdecl,0x20,0x401000,one void,__stdcall,0x8,0x401020,two | gives '401000 20 one|401020 8 two'
    lines 0x401000,3,32,f 0x402000,9,80,g >list
    fails_with 'ambiguous which of 2 columns' ps-functions list
    lines 0x401000,32,f 0x402000,80,g >list
    fails_with 'hex or decimal' ps-functions list
    lines '0x401000,f(int,int)' >list
    fails_with 'is cut at a comma' ps-functions list
}

@test "--columns names the columns, under any separator and any title" {
    lines 0x401000,3,32,f 0x402000,9,80,g >list
    fails_with 'ps-functions --columns' ps-functions list
    gives '401000 20 f|402000 50 g' --columns address,-,size,name --sizes decimal <list
    lines 'From  To  What' '401000 401020 20 f(int, int)' | gives '401000 20 f(int, int)' --columns start,end,-,name
    lines 'what;where' 'operator new;4096' | gives '401000 0 operator new' --columns name,rva --radix decimal --base 0x400000
    run -2 ps-functions list --columns name,size
    run -2 ps-functions list --columns address,nmae
}

@test "rows of NAME FUNC32 START SIZE give the functions, and no data" {
    lines 'f FUNC32 00401000 1a ; first' 'operator new  FUNC32  00401020  20' 'd DATA32 00470000 4' 's TEXT8 00470004 4' >list
    gives '401000 1a f|401020 20 operator new' <list 2>message
    grep 'such as `TEXT8`, are left out' message
    lines $'f\tFUNC32\t0x401000\t32' $'g\tFUNC32\t0x401020\t16' | gives '401000 20 f|401020 10 g'
    lines 'f FUNC32 0x401000 32' >list
    fails_with 'hex or decimal' ps-functions list
    lines 'f FUNC32 0x401000 0x20' 'operator new FUNC32 0x401020' >list
    fails_with 'list:2: the address' ps-functions list
}

@test "a Watcom map gives the symbols of code segments, by address or by section" {
    cat >list <<'END'
Open Watcom Linker Version 1.9
                        +--------------+
                        |   Segments   |
                        +--------------+
Segment                Class          Group          Address         Size
=======                =====          =====          =======         ====
BEGTEXT                CODE           AUTO           00401000        00000010
_TEXT                  CODE                          00401010        00000100
_DATA                  DATA           DGROUP         00402000        00000100
                        +----------------+
* = unreferenced symbol
Address        Symbol
=======        ======
Module: a.obj(C:\\game\\a.cpp)
00402004+      _score
00401010       main_
00401040s      hidden_
00401060*      void near Ship::fire( int )
                        +----------------------+
00401070 line
END
    local expected='401010 0 main_|401040 0 hidden_|401060 0 void near Ship::fire( int )'
    gives "$expected" <list
    sed -i -E 's/0040([12])/000\1:00000/' list
    fails_with 'offsets in sections' ps-functions list
    gives "$expected" --base 0x401000 <list
    sed -i 's/:0000/:/' list
    fails_with '16-bit' ps-functions list
}

@test "Il2CppDumper's script gives its methods and other starts, and no strings or metadata" {
    cat >list <<'END'
{
  "ScriptMethod": [
    {"Address": 4128, "Name": "List\u003Cint\u003E$$Add", "Signature": "void f();", "TypeSignature": "v"},
    {"Address": 4096, "Name": "Ship$$Update"}, {"Address": 4096, "Name": "Twin$$Update"}],
  "ScriptString": [{"Address": 9000, "Value": "\u0000]"}],
  "ScriptMetadataMethod": [{"Address": 9008, "Name": "Method$Ship.Update()", "MethodAddress": 4096}],
  "Addresses": [4096, 4128, 4160]
}
END
    fails_with 'holds RVAs' ps-functions list
    gives '180001000 0 Ship$$Update|180001020 0 List<int>$$Add|180001040 0 FUN_180001040' --base 0x180000000 <list
    sed -i 's/4160/-1/' list
    fails_with 'list:7: the entry has no `Address`' ps-functions list --base 0
}

@test "JSON that nests or runs on without end is refused" {
    printf '%2000s' '' | tr ' ' '[' >list
    fails_with 'nests past the limit' ps-functions list
    { printf '["' && head -c 20000000 /dev/zero | tr '\0' a; } >list
    fails_with 'limit of 16 MiB' ps-functions list
}

@test "a row is not lost to a spreadsheet's error, nor a map's taken for another format's" {
    lines size,address,name '#DIV/0!,0x401000,f' >list
    fails_with 'list:2: the size' ps-functions list
    lines ' 0001:00000030 _f 00401030 f a.obj' >list
    fails_with 'not a known list' ps-functions list
}

@test "addresses with names alone are read" {
    lines '0x401000 f' '004010a0 A::g(int, int)' | gives '401000 0 f|4010a0 0 A::g(int, int)'
}

@test "radare2's afl has blocks before its decimal sizes, and afll a header" {
    lines '[0x00401000]> afl' '0x00401000 4 41 -> 34 sym.f' '0x00401040 1 16 fcn.00401040' |
        gives '401000 22 f|401040 10 FUN_00401040'
    lines 'address noret size nbbs edges name' '======= ====' '0x00401000 0 16 3 2 main' | gives '401000 10 main'
}

@test "objdump gives functions, without versions, visibility or data" {
    lines 'DYNAMIC SYMBOL TABLE:' $'00000000      DF *UND*\t00000000 (GLIBC_2.0) puts' \
        $'00001000 g    DF .text\t00000010  Base        f' $'00001010 l     F .text\t0000001a .hidden g(int, int)' \
        $'00004000 g     O .data\t00000004 d' | gives '1000 10 f|1010 1a g(int, int)'
    lines 'SYMBOL TABLE:' 'F .text 00000010 f' >list
    fails_with 'list:2: expected' ps-functions list
    lines '[  2](sec  1)(fl 0x00)(ty   20)(scl   3) (nx 1) 0x00000010 _f' 'AUX tagndx 0' \
        '[  4](sec  2)(fl 0x00)(ty    0)(scl   2) (nx 0) 0x00000000 _d' | gives '401010 0 _f' --base 0x401000
}

@test "objdump's rows with swapped columns are refused" {
    lines $'0000001a    A::f()\t00401000 g     F .text' $'00000030    A::g()\t00401020 l     F .text' >list
    fails_with 'columns in another order' ps-functions list
    lines $'00000000 (GLIBC_2.3) f\t00000000      DF *UND*' $'00000004 Base d\t000245d0 g    DO .bss' >list
    fails_with 'columns in another order' ps-functions list
    lines $'00401000\t.text\t0000001a\tg    DF\tf' >list
    fails_with 'columns in another order' ps-functions list
    lines $'0000001a g     F .text\t00401000 f' $'00000030 g     F .text\t00401020 g' >list
    fails_with 'columns swapped' ps-functions list
    [[ -z $output ]]
    lines $'00000000 g     F .text\t00000010 f' $'00000010 g     F .text\t00000400 g\tnote' | gives '0 10 f|10 400 g'
}

@test "nm's decimal and octal listings are refused, or doubted if short, and --radix reads them" {
    need_command nm
    nm -S "$BUILD/bin/ps-functions" | ps-functions >expected
    for radix in decimal octal; do
        nm -S -t "${radix:0:1}" "$BUILD/bin/ps-functions" >list
        fails_with 'decimal or octal, not hex' ps-functions list
        ps-functions list --radix "$radix" | cmp - expected
    done
    lines '04198464 T f' '04198512 T g' >list
    fails_with '--radix' ps-functions list
    fails_with 'list:1: the address `04198464` is not a number in base 8' ps-functions list --radix octal
    lines '04198400 T f' | ps-functions 2>message
    grep 'may be decimal' message
    lines '00401000 T f' '00401026 T g' '00401040 T h' | gives '401000 0 f|401026 0 g|401040 0 h' 2>message
    nm "$BUILD/bin/ps-functions" | ps-functions 2>>message | grep ' main$'
    [ ! -s message ]
}

@test "decimal addresses are doubted in other lists too" {
    for row in '%d 0 %s' '%d %s' '%d,%s'; do
        # shellcheck disable=SC2059 # the row is a format
        printf "$row\n" 0x401040 one 0x401070 two >list
        ps-functions list 2>message
        grep -e '--radix' message
        gives '401040 0 one|401070 0 two' --radix decimal <list
    done
}

@test "a description is no name" {
    lines '401000 20 FUN_00401000 (method 2 of A)' '401020 8 FUN_00401020 mine' |
        gives '401000 20 FUN_00401000|401020 8 FUN_00401020 mine'
}

@test "nm's source lines are no part of a name, and its sorted sizes are no addresses" {
    need_command nm
    lines $'00401000 T f\t/src/a b.c:3' $'00401020 0000001a T g(int, char)\ta.c:9' | gives '401000 0 f|401020 1a g(int, char)'
    nm --size-sort "$BUILD/bin/ps-functions" >list
    fails_with 'sizes, not addresses' ps-functions list
    nm -n "$BUILD/bin/ps-functions" | ps-functions | grep ' main$'
    nm -S --size-sort "$BUILD/bin/ps-functions" | ps-functions | grep ' main$'
}

@test "GNU ld's map gives the symbols of code sections, and no statement" {
    lines 'Discarded input sections' ' .text 0x0 0x0 a.o' 'Linker script and memory map' '.text 0x401000 0x40' \
        ' .text.long_name' '   0x401000 0x20 a.o' '   0x401000 A::operator=(A const&)' '   0x401020 PROVIDE (etext = .)' \
        '.data 0x402000 0x4' '   0x402000 d' | gives '401000 0 A::operator=(A const&)'
}

@test "lld's map gives the symbols of code sections, from RVAs for a PE file" {
    lines '1000 20 16 .text' '1000 20 16 a.o:(.text)' '1000 1a 1 f' '1020 4 4 mine' '2000 4 4 a.o:(.data)' '2000 4 1 d' >rows
    { echo 'VMA LMA Size Align Out In Symbol' && sed 's/^[^ ]* /&&/' rows; } | gives '1000 1a f'
    { echo 'Address Size Align Out In Symbol' && cat rows; } >list
    fails_with 'holds RVAs' ps-functions list
    gives '401000 1a f' --base 0x400000 <list
}

@test "a Delphi map keeps a routine that the scan takes for part of another" {
    list_as ida-map "$EXAMPLE" >list
    need_command objdump
    target=$(objdump -d "$EXAMPLE/lantern.exe" | awk 'NF > 2 && $(NF - 1) == "jne" && !n++ { print $NF }')
    printf ' 0001:%08X TForm.Click\n' $((target - 0x401000)) >>list
    [[ $(ps-functions list --image "$EXAMPLE/lantern.exe") != *TForm.Click* ]]
    { echo 'Detailed map of segments' && cat list; } | ps-functions - --image "$EXAMPLE/lantern.exe" | grep "^${target#0x} .* TForm.Click"
}

@test "dtk's symbols give functions, not objects or labels" {
    lines 'operator= = .text:0x00401000; // type:function size:0x1A' 'l = .text:0x00401004; // type:label' \
        'd = .data:0x00470000;' 'g = 0x401020;' | gives '401000 1a operator=|401020 0 g'
}

@test "dtk's attributes count however they are written, and a comment is none" {
    lines 'a = 0x401000; // TYPE:FUNCTION SIZE:0X1A' 'b = 0x401020; // Type: function, Size: 0x1b,' \
        'c = 0x401040; // type=function length = 28' 'd = 0x401060; // Size 29' 'e = 0x401080; // size of a type' \
        'f = 0x4010a0; // Type:Object' | gives '401000 1a a|401020 1b b|401040 1c c|401060 1d d|401080 0 e'
    lines 'a = 0x401000; // Size: big' >list
    fails_with 'list:1: the size' ps-functions list
}

@test "Ghidra's symbol script gives the lines marked f" {
    lines 'f ram:00401000 f end=0040101A type="int f()"' 'd 00470000 l' 'operator new 0x401020 f' |
        gives '401000 1a f|401020 0 operator new'
}

@test "an IDC script gives its functions, and nothing from comments, strings or data" {
    gives '401000 1a a"b|401020 0 g' <<'END'
MakeFunction (0X401000,0X40101A); MakeName(4198400, "a\"b");
/* add_func(0x401100);
add_func(0x401200); */ add_func(0x401020, BADADDR); // add_func(0x401300);
set_cmt(0x401020, "add_func(0x401400);", 0);
set_name(0x401020, "g"); set_name(0x470000, "data");
END
    lines 'set_name(0x401000, "f");' 'set_name(base + 4, "g");' | gives '401000 0 f' 2>message
    grep 'stdin:2: a call is left out' message
}

@test "Ghidra's XML gives each function the piece that it starts in, and a cut is placed" {
    lines '<PROGRAM><FUNCTION ENTRY_POINT="ram:401020" NAME="f&lt;a&gt;"><ADDRESS_RANGE START="401000" END="401003"/>' \
        '<ADDRESS_RANGE START="401020" END="40102f"/></FUNCTION>' >list
    fails_with 'list:3: the XML is damaged or cut short' ps-functions list
    echo '</PROGRAM>' >>list
    gives '401020 10 f<a>' <list
}

@test "a JSON array may have numbers or strings, and a cut is placed" {
    echo '[{"offset":4198400,"name":"f]\"","size":26},{"addr":"470000","name":"d","type":"data"}]' | gives '401000 1a f]"'
    echo '{"version":1,"functions":[{"address":"0x401000","name":"f"}]}' | gives '401000 0 f'
    lines '[' '{"addr":"0x401000","name":"f"},' '{"addr":' >list
    fails_with 'list:3: the JSON is cut short' ps-functions list
    [[ $output == '401000 0 f' ]]
}

@test "an x64dbg database gives the program's module, packed or not" {
    need_command lz4
    cat >list <<'END'
{"labels": [{"module": "a.dll", "address": "0x1000", "text": "other"}, {"module": "a.exe", "address": "0x1000", "text": "f"},
            {"module": "a.exe", "address": "0x9000", "text": "data"}],
 "functions": [{"module": "a.exe", "start": "0x1000", "end": "0x101F"}], "notes": "]"}
END
    gives '401000 20 f' --base 0x400000 <list
    lz4 -l -c list >packed
    gives '401000 20 f' --base 0x400000 <packed
    head -c 40 packed >short
    fails_with 'LZ4 data is damaged or cut short' ps-functions short --base 0x400000
    sed -i 's/a.dll/b.exe/' list
    fails_with 'several modules' ps-functions list --base 0x400000
}

@test "blanks at the end of a resolved line are no part of a name" {
    sed '/^#/!s/$/  /' "$ROOT/tests/data/v1-resolved.stream" >blanks
    ps-fold "$ROOT/tests/data/v1-resolved.stream" >expected
    ps-fold blanks | cmp - expected
}
