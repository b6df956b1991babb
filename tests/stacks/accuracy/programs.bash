# Fetching programs that Microsoft's compiler built, into the current directory.
# shellcheck shell=bash

# fetch DIRECTORY PLATFORM PACKAGE: one of conda-forge's builds by Microsoft's compiler. Games ship no PDB files,
# so they go to DIRECTORY.pdb. The installer rewrites paths in them, after which llvm-symbolizer cannot read them, so
# they are taken from the package as it was unpacked.
fetch() {
    [[ ! -e $1.pdb ]] || return 0
    rm -rf "$1"
    local package=$3
    # Nothing else is left for that platform, so its dependencies cannot be solved.
    [[ $2 != win-32 ]] || package=$(micromamba search --json --platform "$2" -c conda-forge "$3" | jq -r '.result.pkgs[0].url')
    micromamba create -qy -p "$PWD/$1" --platform "$2" -c conda-forge "$package"
    find "$1" -name '*.pdb' -delete
    local unpacked
    unpacked=$(jq -r .extracted_package_dir "$1"/conda-meta/python-[0-9]*.json)
    [[ -e $unpacked/python.pdb ]] || return
    mkdir "$1.pdb"
    find "$unpacked" -name '*.pdb' -exec cp -t "$1.pdb" {} +
}

# Prints its directory.
fetch_python() {
    case $1 in
    msvc-x86*) fetch python32 win-32 python=3.5.3 >&2 && echo python32 ;;
    *) fetch python64 win-64 python=3.11 >&2 && echo python64 ;;
    esac
}
