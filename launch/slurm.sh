#!/usr/bin/env bash
# Submit training to Slurm. A pre-empted job is requeued, and resumes from its checkpoint.
#
#   launch/slurm.sh [--dry-run] [OPTIONS] -- --config=NAME [TRAINING_ARGUMENTS]
#
#   --nodes=N                  1 by default
#   --gpus-per-node=[TYPE:]N   or --gres=gpu:[TYPE:]N; each card gets a process. By default, the job uses CPUs
#   --cuda=12|13               13 by default; 12 for cards up to the V100, and for drivers before 580
#   --ntasks-per-node=N        processes on each node of a CPU job; 1 by default
#   --seeds=LIST               a job array, such as 0-4 or 1,5,9%2; seed N trains in WORKDIR/seed-N
#   --python=PATH              an interpreter that has asm_jax, in place of uv's environment
#
# Any other option goes to sbatch: --partition=gpu --time=4:00:00 --cpus-per-task=8 --mem=32G
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname -- "$0")/common.sh"

nodes=1 tasks='' gpus='' seeds='' python='' cuda=''
options=(--job-name=asm_jax --requeue --open-mode=append)
while (($#)) && [[ $1 != -- ]]; do
    case $1 in
        -h | --help) usage ;;
        --dry-run) dry_run=true ;;
        --nodes=*) nodes=${1#*=} ;;
        --ntasks-per-node=?*) tasks=${1#*=} ;;
        --gpus-per-node=*,* | --gres=*gpu*,* | --gres=*,gpu*) refuse "Cannot count the cards in $1. Name one type." ;;
        --gpus-per-node=?* | --gres=gpu:?*) gpus=${1##*[=:]} options+=("$1") ;;
        --cuda=1[23]) cuda=${1#*=} ;;
        --cuda*) refuse "Cannot understand $1. Give --cuda=12 or --cuda=13." ;;
        --gpu-bind=none) options+=("$1") ;;
        --gpu-b* | --tres-bind* | --tres-per-task*)
            refuse "Leave out $1: each process must see all of its node's cards, and JAX picks its own." ;;
        --seeds=?*) seeds=${1#*=} ;;
        --python=?*) python=${1#*=} ;;
        -a* | --array* | --seeds*) refuse "Write a job array as --seeds=LIST, so that each seed has its own folder." ;;
        -[NnG]* | --nodes | --ntasks* | --gpus* | --gres | --gres=*gpu*)
            refuse "Cannot use $1. Size the job with --nodes=N, and --gpus-per-node=N or --ntasks-per-node=N." ;;
        --config* | --workdir*) refuse "Training arguments, such as $1, go after --." ;;
        *) options+=("$1") ;;
    esac
    shift
done
read_training "$@"

# Under Slurm, JAX gives a node's Nth process its Nth card and no other.
[[ -z $gpus || ${tasks:-$gpus} == "$gpus" ]] || refuse "Each card gets one process. Leave out --ntasks-per-node."
tasks=${tasks:-${gpus:-1}}
for count in "$nodes" "$tasks"; do
    [[ $count =~ ^[1-9][0-9]*$ ]] || refuse "Counts of nodes, cards and tasks are whole numbers from 1, not '$count'."
done
if [[ $seeds ]] && has_training_flag --config.seed; then
    refuse "Give --seeds or --config.seed, not both."
fi
[[ -z $cuda || ($gpus && -z $python) ]] || refuse "--cuda chooses what uv installs: give it with cards, and no --python."
[[ -z $gpus || ${SBATCH_GPU_BIND:-none} == none ]] || refuse "Unset SBATCH_GPU_BIND: it hides cards from JAX."

[[ $python ]] || sync_environment ${gpus:+"${cuda:-13}"}
job=("$root/launch/slurm_job.sh" "${seeds:+sweep}" "$workdir")
job+=(${gpus:+env "JAX_PLATFORMS=cuda,cpu"} "$python" -m asm_jax.train "${training[@]}")
# Slurm promises the job SLURM_NTASKS only with --ntasks.
size=("--nodes=$nodes" "--ntasks=$((nodes * tasks))" "--ntasks-per-node=$tasks")
run sbatch "${size[@]}" ${seeds:+"--array=$seeds"} "${options[@]}" "${job[@]}"
if $dry_run; then
    # The job's own script, with an srun that only prints.
    # shellcheck disable=SC2317,SC2329  # that script calls it
    srun() { printf '# in the job: %s\n' "$(quoted srun "$@")"; }
    export -f srun quoted
    SLURM_JOB_ID=JOB SLURM_ARRAY_JOB_ID=JOB SLURM_ARRAY_TASK_ID=SEED SLURM_NTASKS=$((nodes * tasks)) bash "${job[@]}"
fi
