# Bash completion for every profstream tool. Options and their values come from the tool's own --help.
# The Makefile adds the `complete` line that names the tools.

_profstream() {
    local tool=$1 word=$2 previous=$3 line options=() kind=FILE
    local pattern='^  ((-.), )?(--[a-z0-9-]+)( ([^ ]+))?  '
    # Bash parts --option=value into three words.
    if [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    elif [[ $word == = ]]; then
        word=
    fi
    while IFS= read -r line; do
        [[ $line =~ $pattern ]] || continue
        options+=("${BASH_REMATCH[3]}")
        if [[ $previous == "${BASH_REMATCH[3]}" || $previous == "${BASH_REMATCH[2]}" ]]; then
            kind=${BASH_REMATCH[5]:-FILE}
        fi
    done < <("${tool/#\~\//$HOME/}" --help 2>/dev/null)
    # A crowded --help has no room for these.
    for line in --help --version; do
        [[ " ${options[*]} " == *" $line "* ]] || options+=("$line")
    done
    # What follows -- is not the tool's to read. For the recorder, it is a command.
    if [[ $previous == -- && $tool == *ps-record ]]; then
        kind=COMMAND
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *' -- '* ]]; then
        kind=FILE options=()
    fi

    mapfile -t COMPREPLY < <(
        case $kind:$word in
        FILE:-*) compgen -W "${options[*]}" -- "$word" ;;
        FILE:*) compgen -f -- "$word" ;;
        COMMAND:*) compgen -c -- "$word" | sort -u ;;
        DIR:*) compgen -d -- "$word" ;;
        *'|'*:*) compgen -W "${kind//|/ }" -- "$word" ;;
        esac || true
    )
}
