# shellcheck shell=bash
# What the launchers share. Each is called as SCRIPT [OPTIONS] -- TRAINING_ARGUMENTS.
# shellcheck disable=SC2034  # the launchers read these variables

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
dry_run=false

refuse() {
    printf 'error: %s\n' "$*" >&2
    exit 2
}

# Print the comment that opens the calling script.
usage() {
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
    exit
}

# Print the arguments as one line that any POSIX shell splits into the same words.
quoted() {
    local word line='' apostrophe="'\\''"
    for word; do
        [[ $word =~ ^[A-Za-z0-9_./:=,@%+-]+$ ]] || word="'${word//\'/$apostrophe}'"
        line+=" $word"
    done
    printf '%s\n' "${line# }"
}

run() {
    if $dry_run; then quoted "$@"; else "$@"; fi
}

# Split what follows the options into $workdir and the other words, $training.
read_training() {
    workdir='' training=()
    [[ ${1-} == -- ]] && shift
    while (($#)); do
        case $1 in
            --workdir=*) workdir=${1#*=} ;;
            --workdir) workdir=${2-} && shift $(($# > 1)) ;;
            --distributed | --coordinator* | --process*) refuse "Leave out $1: the launcher arranges the processes." ;;
            *) training+=("$1") ;;
        esac
        shift
    done
    has_training_flag --config || refuse "Give the training arguments after --, as in: -- --config=digits"
    [[ $workdir != *://* ]] || refuse "--workdir must be a path on a mounted file system, not $workdir."
}

has_training_flag() {
    local word
    for word in "${training[@]-}"; do
        [[ ${word%%=*} == "$1" ]] && return
    done
    return 1
}

# sync_environment [12|13]: install the locked packages, with that CUDA, and set $python.
# Training is not started through `uv run`, which passes SIGTERM on: a scheduler signals both processes, and the second
# signal could cut the checkpoint short.
sync_environment() {
    local folder=${UV_PROJECT_ENVIRONMENT:-.venv} plugin extra=''
    [[ $folder == /* ]] || folder=$root/$folder
    if [[ ${1-} ]]; then
        if [[ $1 == 12 ]]; then extra=cuda12; else extra=cuda; fi
        for plugin in "$folder"/lib/python*/site-packages/jax_cuda*_plugin; do
            [[ ! -e $plugin || $plugin == *jax_cuda"$1"_plugin ]] ||
                refuse "$folder has another CUDA than $1, and the two overwrite each other. Delete it, or change --cuda."
        done
    fi
    run uv sync "--project=$root" --locked --inexact ${extra:+"--extra=$extra"}
    python=$folder/bin/python
}
