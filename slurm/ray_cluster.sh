#!/bin/bash
# sbatch [sbatch options] slurm/ray_cluster.sh [launch options]
#
# Runs `hpcgnn launch` (by default --grid full) on every node of the allocation. HPCGNN names the
# program; without it, hpcgnn is taken from PATH or from .venv in the folder of submission.
#
#SBATCH --job-name=hpcgnn
#SBATCH --output=hpcgnn-%j.log
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --no-kill
set -u

hpcgnn=${HPCGNN:-$(command -v hpcgnn || echo "$PWD/.venv/bin/hpcgnn")}
if ! command -v "$hpcgnn" >/dev/null; then
  echo "Cannot find hpcgnn. Activate its environment before sbatch, or set HPCGNN." >&2
  exit 1
fi
# Apptainer passes these on, and the host's packages would shadow the image's.
if [[ $hpcgnn == *.sif ]]; then
  unset PYTHONPATH PYTHONHOME
fi

# srun takes these variables as options. They describe the tasks that this job asked for, or the
# job that submitted it, and would shrink or break the one step that is to get everything.
for name in "${!SLURM_@}" "${!SRUN_@}"; do
  case ${name#*_} in
  CPUS_PER_* | CPU_BIND* | MEM_* | GPUS | GPUS_PER_* | GPU_BIND | GRES* | STEP_GRES | TRES_* | \
    NTASKS* | NPROCS | THREADS_PER_CORE | HINT | DISTRIBUTION | DIST_* | EXACT | EXCLUSIVE | \
    OVERCOMMIT | HOSTFILE | CLUSTERS | LABELIO | OUTPUT | ERROR) unset "$name" ;;
  esac
done

# Only the controller knows for certain what the job got. An array's id shows all of its tasks.
job=$(scontrol --details show job "$SLURM_JOB_ID" | sed -n "/^JobId=$SLURM_JOB_ID /,/^$/p")
field() { sed -nE "s/^ +(.* )?$1=([^ ]+).*/\2/p" <<<"$job" | head -n 1; }
HPCGNN_SUBMIT_TIME=$(field SubmitTime)
HPCGNN_REQUEUE=$(field Requeue)
HPCGNN_NODES=$(scontrol show hostnames)
HPCGNN_MEGABYTES=$(
  sed -nE 's/^ +Nodes=([^ ]+) CPU_IDs=[^ ]* Mem=([0-9]+).*/\1 \2/p' <<<"$job" |
    while read -r names megabytes; do scontrol show hostnames "$names" | sed "s/$/=$megabytes/"; done
)
export HPCGNN_SUBMIT_TIME HPCGNN_REQUEUE HPCGNN_NODES HPCGNN_MEGABYTES

# A step inherits --gpus-per-task, so its one task on a node would get only one task's GPUs.
gpus=
if [[ $(field TresPerTask) == *gpu* ]]; then
  gpus=$(field JOB_GRES | tr , '\n' | sed -n 's/^gpu://p' | paste -sd ,)
fi

# The driver writes Ray's address and token into this pipe, and srun hands that to every node.
# When the driver ends, however it ends, the pipe closes and the nodes clean up and leave.
exec 3> >(exec srun --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" \
  --ntasks-per-node=1 --whole ${gpus:+"--gpus=$gpus"} --cpu-bind=none --export=ALL --input=all \
  --no-kill --kill-on-bad-exit=0 --wait=0 "$hpcgnn" node)
nodes=$!
"$hpcgnn" launch --in-job --grid full "$@" >&3 3>&- &
driver=$!
exec 3>&-

# A trapped signal ends `wait` early, so it is repeated until the driver has gone.
trap 'again=1; kill -USR1 $driver' USR1
trap 'again=1; cancelled=1; kill -TERM $driver 2>/dev/null' TERM INT HUP
again=1 cancelled=0
while ((again)); do
  again=0
  wait $driver
  status=$?
done
timeout 30 tail --pid=$nodes --sleep-interval=0.1 --follow /dev/null

# 75 means that time ran out with work left, and that this turn made progress.
if ((status == 75 && !cancelled)); then
  scontrol requeue "$SLURM_JOB_ID" ||
    echo "Slurm refused to requeue the job. Submit it again to go on." >&2
fi
exit $status
