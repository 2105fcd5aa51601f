#!/usr/bin/env bash
# Train on this machine's NVIDIA cards, in one process.
#
#   launch/gpu.sh [--dry-run] [--gpus=0,1] [--cuda=12] -- --config=NAME [TRAINING_ARGUMENTS]
#
#   --gpus=LIST   the cards to use; by default, all that are visible
#   --cuda=12|13  by default 13, unless a card or the driver is too old for it
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname -- "$0")/common.sh"

# Once it is named, training without CUDA is an error, and not a quiet run on the CPU.
environment=("JAX_PLATFORMS=cuda,cpu") cuda=''
while (($#)) && [[ $1 != -- ]]; do
    case $1 in
        -h | --help) usage ;;
        --dry-run) dry_run=true ;;
        --gpus=?*) environment+=("CUDA_VISIBLE_DEVICES=${1#*=}") ;;
        --cuda=1[23]) cuda=${1#*=} ;;
        *) refuse "Cannot understand $1. Training arguments go after --." ;;
    esac
    shift
done
read_training "$@"

run nvidia-smi --list-gpus || refuse "nvidia-smi finds no card. Install NVIDIA's driver, or train without this script."
if [[ -z $cuda ]] && ! $dry_run; then
    # CUDA 13 needs driver 580 and compute capability 7.5. A driver that cannot answer is older than that.
    cuda=13
    cards=$(nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader) || cards='0, 0'
    while IFS=', ' read -r driver capability; do
        ((${driver%%.*} >= 580 && ${capability/./} >= 75)) || cuda=12
    done <<<"$cards"
fi
sync_environment "${cuda:-13}"
command=(env "${environment[@]}" "$python" -m asm_jax.train "${training[@]}" ${workdir:+"--workdir=$workdir"})
$dry_run || exec "${command[@]}"
quoted "${command[@]}"
