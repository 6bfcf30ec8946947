"""What every bash on the tests' side reads first, so that none of them runs the candidate's code."""

PRELUDE = r"""
_dispatch=/sandbox/bin/dispatch

source() { "$_dispatch" --source "$1" && builtin source "$@"; }
.() { source "$@"; }

# A program that is named by its path is not looked up in PATH, but a function of that name comes first.
_route() {
    local word pattern='^([A-Za-z_][A-Za-z_0-9]*=[^ ]* +)*([^ ]+)'
    local -a matched=("${BASH_REMATCH[@]}")
    [[ $1 =~ $pattern ]] && word=${BASH_REMATCH[2]//[\"\']/} || word=
    if [[ $word =~ ^\$\{?([A-Za-z_][A-Za-z_0-9]*)\}?(.*) ]]; then
        word=${BASH_REMATCH[1]}
        word=${!word-}${BASH_REMATCH[2]}
        word=${word%% *}
    elif [[ $word == '$('* && $1 =~ ^\"?(\$\((pwd|dirname\ \"?\$0\"?)\))\"?([^\ \"]*) ]]; then
        [[ ${BASH_REMATCH[2]} == pwd ]] && word=$PWD || word=$(dirname "$0")
        word+=${BASH_REMATCH[3]}
    fi
    if [[ $word == */* && $word != "$_dispatch" && $word =~ ^[A-Za-z_0-9./+-]+$ ]]; then
        eval "$word() { $_dispatch $word \"\$@\"; }"
    fi
    BASH_REMATCH=("${matched[@]}")
} 2>/dev/null
set -o functrace
trap '_route "$BASH_COMMAND" "$_"' DEBUG
"""
