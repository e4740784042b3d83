#!/usr/bin/env bash
# A sweep on a Ray cluster that lasts as long as the job. Submit it from the checkout, with
# gsp-tune's environment active and GSP_TUNE_HOME on a file system that every node sees:
#
#   sbatch launch/slurm.sbatch cora search.trials=400
#
# A requeued job runs the same command, and so resumes.
#SBATCH --job-name=gsp-tune
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=1
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:TERM@120
set -euo pipefail

# A token for this job alone. srun hands it to the nodes in their environment.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token

mapfile -t hosts < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
address=${hosts[0]}:$port

node() {
    srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --nodelist="$1" \
        launch/node.sh "${@:2}" --num-cpus="$SLURM_CPUS_PER_TASK" &
}

node "${hosts[0]}" head --port="$port"
for _ in {1..60}; do
    [[ $(ray status --address "$address" 2> /dev/null) == *CPU* ]] && break
    sleep 2
done
for host in "${hosts[@]:1}"; do
    node "$host" "$address"
done

# This script runs on the first host. exec lets Slurm's SIGTERM reach the driver.
exec gsp-tune sweep "$@" --address "$address"
