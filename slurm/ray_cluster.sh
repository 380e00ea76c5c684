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
HPCGNN_NODES=$(scontrol show hostnames)
HPCGNN_SUBMIT_TIME=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format='%A %V' |
  sed -n "s/^$SLURM_JOB_ID //p")
export HPCGNN_NODES HPCGNN_SUBMIT_TIME

# The driver writes Ray's address and token into this pipe, and srun hands that to every node.
# When the driver ends, however it ends, the pipe closes and the nodes clean up and leave.
exec 3> >(exec srun --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" \
  --ntasks-per-node=1 --whole --cpu-bind=none --export=ALL --input=all \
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
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
