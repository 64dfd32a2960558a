# Bash completion for heapjam.
# shellcheck shell=bash

_heapjam_options() {
    case $1 in
    run) echo --top --log --format --sort --depth --unwind --capture --quiet --allocator \
        --release-stack --fail-on --fail-above --ignore --wait --arguments ;;
    attach) echo --seconds --top --log --format --sort --depth --unwind --capture --quiet \
        --tree --fail-on --fail-above --ignore --debug-dir --despite-seccomp --arguments ;;
    report) echo --format --output --sort --top --seconds --base --every ;;
    top) echo --format --interval --updates --sort --top --holders ;;
    diff) echo --format --sort --top --totals --fail-on-rise --fail-above --ignore ;;
    tune) echo --all --arguments --format --runs --timeout --load --ready --maximize --minimize ;;
    esac
    case $1 in
    run | report | top | diff) echo --debug-dir --sysroot ;;
    esac
}

# Prints the values that subcommand $1's option $2 takes, or FILE. Fails if it takes none.
_heapjam_values() {
    case $1:$2 in
    diff:--format | diff:-f | tune:--format | tune:-f | top:--format | top:-f) echo text json ;;
    *:--format | *:-f) echo text json folded pprof html prometheus ;;
    *:--sort | *:-s) echo count wait ;;
    *:--fail-on) echo moderate severe ;;
    *:--unwind) echo auto fp ;;
    *:--allocator) echo jemalloc tcmalloc mimalloc tbbmalloc ;;
    *:--output | *:--log | *:-o | *:--capture | *:--base | *:--debug-dir | *:--sysroot) echo FILE ;;
    *:--top | *:-n | *:--depth | *:--fail-above | *:--interval | *:-i) ;;
    *:--ignore | *:--updates | *:--runs | *:--timeout | *:--seconds | *:--every) ;;
    *:--fail-on-rise | *:--load | *:--ready | *:--maximize | *:--minimize) ;;
    *) return 1 ;;
    esac
}

_heapjam_offer() {
    local word=${COMP_WORDS[COMP_CWORD]}
    [[ $word == = ]] && word=
    if [[ $1 == FILE || $word == */* ]]; then
        compopt -o default 2>/dev/null # Readline completes and quotes file names best.
    else
        mapfile -t COMPREPLY < <(compgen -W "$1" -- "$word")
    fi
}

# Completes the traced command, which starts at word $1.
_heapjam_command() {
    if declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    elif ((COMP_CWORD == $1)); then
        _heapjam_offer "$(compgen -c -- "${COMP_WORDS[COMP_CWORD]}")"
    else
        _heapjam_offer FILE
    fi
}

_heapjam() {
    local subcommand=${COMP_WORDS[1]} values i
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _heapjam_offer "run attach report top diff tune --help --version"
        return
    fi

    for ((i = 2; i <= COMP_CWORD; i++)); do
        if ((i < COMP_CWORD)) && values=$(_heapjam_values "$subcommand" "${COMP_WORDS[i]}"); then
            ((i++))
            # Bash makes three words of --sort=wait.
            [[ ${COMP_WORDS[i]} == = ]] && ((i < COMP_CWORD)) && ((i++))
            if ((i == COMP_CWORD)); then
                _heapjam_offer "$values"
                return
            fi
        elif [[ $subcommand == run || $subcommand == tune ]]; then
            if [[ ${COMP_WORDS[i]} == -- ]] && ((i < COMP_CWORD)); then
                _heapjam_command $((i + 1))
                return
            elif [[ ${COMP_WORDS[i]} != -* ]]; then
                _heapjam_command "$i"
                return
            fi
        fi
    done

    if [[ ${COMP_WORDS[COMP_CWORD]} == -* ]]; then
        _heapjam_offer "$(_heapjam_options "$subcommand") --help"
    elif [[ $subcommand == attach ]]; then
        _heapjam_offer "$(cd /proc && echo [1-9]*)"
    else
        _heapjam_offer FILE
    fi
}

complete -F _heapjam heapjam
