# shellcheck shell=bash
# Bash completion for weft. Commands and options come from its --help, so they are those of the installed version.

_weft_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# _weft_value COMMAND OPTION PLACEHOLDER
_weft_value() {
    case "$1 $2 $3" in
    report\ --event\ * | diff\ --event\ *) _weft_offer "cpu wall alloc live nativemem nativeleak lock condition offcpu safepoint pinned" ;;
    *\ --event\ *) _weft_offer "page-faults context-switches cycles instructions cache-misses" ;;
    *\ --format\ *) _weft_offer "text html collapsed pprof otlp" ;;
    *\ --state\ *) _weft_offer "running sleeping disk preempted throttled stopped parked socket monitor no-carrier" ;;
    *\ FILE) _filedir ;;
    *\ DIR | *\ PATH) _filedir -d ;;
    *\ PID*) _weft_offer "$(cd /proc && printf '%s ' [0-9]*)" ;;
    *\ [[:lower:]]*\|*) _weft_offer "${3//|/ }" ;;
    esac
}

_weft() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword split
    _init_completion -s || return
    local program=$1 command=${words[1]} i
    [[ $program == \~/* ]] && program=$HOME/${program#\~/}

    if ((cword == 1)) || [[ $command == help && $cword == 2 ]]; then
        _weft_offer "$("$program" --help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p') --help --version"
        return
    fi
    for ((i = 2; i < cword; i++)); do
        if [[ $command == record && ${COMP_WORDS[i]} == -- ]]; then
            _command_offset $((i + 1))
            return
        fi
    done

    # For each option: its letter or -, its name, and = or [= with its placeholder.
    local letter name value names=()
    while read -r letter name value; do
        names+=("$name")
        [[ $prev == "$name" || $prev == "-$letter" && $letter != - ]] || continue
        if [[ $value == =* || $split == true ]]; then
            _weft_value "$command" "$name" "${value#*=}"
            return
        fi
    done < <(ARGP_HELP_FMT=rmargin=2000 "$program" "$command" --help 2>/dev/null |
        sed -En 's/^      --/  --, --/; s/^  -(.), (--[a-z-]+)([^ ]*).*/\1 \2 \3/p')

    if [[ $cur != -* && ($command == report || $command == diff) ]]; then
        _filedir '@(jfr|gz|collapsed|folded|txt)'
    elif [[ $cur != -* && $command == doctor ]]; then
        _weft_value doctor --pid PID
    else
        _weft_offer "${names[*]}"
    fi
}

complete -F _weft weft
