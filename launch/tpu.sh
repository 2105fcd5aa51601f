#!/usr/bin/env bash
# Copy this checkout to every worker of an existing Cloud TPU VM or pod, install it, and train.
#
#   launch/tpu.sh [--dry-run] --tpu=NAME [OPTIONS] -- --config=NAME --workdir=/PATH [TRAINING_ARGUMENTS]
#   launch/tpu.sh [--dry-run] --tpu=NAME [OPTIONS] --stop
#
#   --zone=ZONE, --project=ID, --internal-ip   passed to gcloud
#   --stop                                     save a checkpoint and end the run
#
# Paths are the workers'. On a pod, the work directory must be on a file system that they all mount,
# and ssh-agent must hold ~/.ssh/google_compute_engine.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname -- "$0")/common.sh"

tpu='' stop=false place=() options=()
while (($#)) && [[ $1 != -- ]]; do
    case $1 in
        -h | --help) usage ;;
        --dry-run) dry_run=true ;;
        --tpu=*) tpu=${1#*=} ;;
        --zone=?* | --project=?*) place+=("$1") options+=("$1") ;;
        --internal-ip) options+=("$1") ;;
        --stop) stop=true ;;
        *) refuse "Cannot understand $1. Training arguments go after --." ;;
    esac
    shift
done
[[ $tpu ]] || refuse "Name the TPU with --tpu=NAME."

tpu_vm() {
    run gcloud compute tpus tpu-vm "$@" ${options[@]+"${options[@]}"}
}

# on WORKERS ACTION ARGUMENTS...: run tpu_worker.sh straight from the archive, which is not yet unpacked.
on() {
    local script="bash -c \"\$(tar -xOf asm_jax-launch.tar launch/tpu_worker.sh)\" tpu_worker.sh"
    local check="test -f asm_jax-launch.tar || { echo Nothing was launched on this worker. >&2; exit 2; }"
    tpu_vm ssh "$tpu" "--worker=$1" "--command=$check; $script $(quoted "${@:2}")"
}

# gcloud reaches a pod's workers all at once, which needs its key in ssh-agent. With no agent, it only warns and stalls.
check_agent() {
    local workers fingerprint key=$HOME/.ssh/google_compute_engine
    workers=$(gcloud compute tpus tpu-vm describe "$tpu" ${place[@]+"${place[@]}"} \
        '--format=value(networkEndpoints[].ipAddress)')
    [[ $workers == *';'* ]] || return 0
    [[ -f $key ]] || refuse "A pod needs gcloud's SSH key. It makes one when you first log in to a worker with it."
    fingerprint=$(ssh-keygen -lf "$key") && fingerprint=${fingerprint#* }
    [[ $(ssh-add -l 2>/dev/null) == *" ${fingerprint%% *} "* ]] ||
        refuse "A pod needs gcloud's key in ssh-agent. Run: eval \"\$(ssh-agent)\"; ssh-add $(quoted "$key")"
}

if $stop; then
    $dry_run || check_agent
    on all stop
    exit
fi
read_training "$@"
[[ $workdir == /* ]] || refuse "Give --workdir as an absolute path on the TPU's workers."
$dry_run || check_agent

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
run tar -cf "$scratch/asm_jax-launch.tar" -C "$root" --exclude=__pycache__ \
    pyproject.toml uv.lock README.md LICENSE asm_jax configs launch
tpu_vm scp "$scratch/asm_jax-launch.tar" "$tpu:" --worker=all

# Each step ends on all workers before the next begins, so none starts training to wait for one that has failed.
token=$(date +%s)-$$-$RANDOM
on 0 mark "$workdir" "$token"
on all install "$workdir" "$token"
on all train "${training[@]}" "--workdir=$workdir"
