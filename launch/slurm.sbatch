#!/usr/bin/env bash
# A sweep on a Ray cluster that lasts as long as the job. Submit it from any folder, with gsp-tune's
# environment active. Every node must see that environment, that folder and GSP_TUNE_HOME:
#
#   sbatch launch/slurm.sbatch cora search.trials=400
#
# Two minutes before its time limit the job stops the sweep and requeues itself, at most
# GSP_TUNE_REQUEUES times (20). A requeued job runs the same command, and so resumes.
# shellcheck disable=SC2329 # srun calls the functions that seem unused.
#SBATCH --job-name=gsp-tune
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=1
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail

fail() {
    echo "slurm.sbatch: $*" >&2
    exit 2
}

new_folder() {
    # The paths of Ray's sockets below it may not pass 107 bytes.
    local parent=${TMPDIR:-/tmp}
    [[ ${#parent} -lt 20 && -d $parent ]] || parent=/tmp
    mktemp -d "$parent/gsp-job-XXXXXX"
}

# Prints the first of 250 ports, and stays bound to it so that other jobs on the node pass them by.
hold_ports() {
    exec python -c '
import signal, socket, sys
for first in range(20000, 32750, 250):  # Below those that the kernel hands out.
    try:
        held = socket.create_server(("", first))
        socket.create_server(("", first + 1)).close()
    except OSError:
        continue
    print(first, flush=True)
    signal.pause()
sys.exit("No range of ports is free on this node.")'
}

# Ray would count the whole node's memory. Prints the options that give it the job's, less $1 MiB.
memory_options() {
    local total=${SLURM_MEM_PER_NODE:-0} shared store trials
    ((total)) || total=$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_ON_NODE))
    ((total)) || total=$((${SLURM_MEM_PER_GPU:-0} * ${SLURM_GPUS_ON_NODE:-0}))
    ((total)) || return 0 # --mem=0 asks for the whole node.
    shared=$(df --output=avail -m /dev/shm | tail -1)
    store=$((total / 5 < shared ? total / 5 : shared))
    trials=$((total - store - $1))
    ((trials >= 1024)) || fail "$total MiB a node is too little. Ask for --mem=5G or more."
    echo "--memory=$((trials << 20)) --object-store-memory=$((store << 20))"
}

# One Ray node, as a job step: `node head FOLDER` or `node HEAD_ADDRESS`.
node() {
    local first holder role reserved=1024 memory
    folder=${2:-$(new_folder)}
    # The head's folder is also the driver's, so the batch script removes that one.
    [[ $1 == head ]] || trap 'rm -rf "$folder"' EXIT
    trap : TERM # Slurm signals Ray as well. Outlive it, to tidy up.
    [[ $1 != head ]] || reserved=$((reserved + 2048)) # For the driver.
    memory=$(memory_options "$reserved")
    read -r first < <(hold_ports)
    holder=$!
    role=(--address="$1")
    if [[ $1 == head ]]; then
        # Without this file a head asks the clouds' metadata addresses who the provider is.
        [[ -e ~/ray_bootstrap_config.yaml ]] || echo '{}' > ~/ray_bootstrap_config.yaml
        role=(--head --port=$((first + 1)) --include-dashboard=false --disable-usage-stats)
        # With gRPC installed a head also serves Ray Client. Without it, the option is an error.
        if python -c 'import grpc' 2> /dev/null; then
            role+=(--ray-client-server-port=$((first + 3)))
        fi
    fi
    # Ray opens its own folder to every user, so that lies inside the private one.
    # shellcheck disable=SC2086 # No option, or two.
    TMPDIR=$folder ray start --block "${role[@]}" $memory --temp-dir="$folder/ray" \
        --num-cpus="$SLURM_CPUS_PER_TASK" --dashboard-agent-listen-port=$((first + 2)) \
        --min-worker-port=$((first + 4)) --max-worker-port=$((first + 249)) || true
    kill "$holder" 2> /dev/null || true
}

# The functions travel as text, since Slurm runs a copy of this file on the first node alone.
start_node() {
    local functions
    functions=$(declare -f fail new_folder hold_ports memory_options node)
    srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --nodelist="$1" --export=ALL \
        bash -euo pipefail -c "$functions; node \"\$@\"" node "${@:2}" &
}

end_nodes() {
    scancel --signal=TERM "$SLURM_JOB_ID" 2> /dev/null || true # Reaches the steps, and not this script.
    wait || true
    rm -rf "$scratch"
}

[[ -n ${SLURM_JOB_ID:-} ]] || fail "submit this file with sbatch."
[[ -z ${SLURM_ARRAY_JOB_ID:-} ]] || fail "the tasks of an array would all run the same sweep."
command -v gsp-tune > /dev/null || fail "activate gsp-tune's environment before sbatch."
for argument; do
    [[ $argument != --fresh ]] || fail "--fresh would restart at each requeue. Give a new --out."
done

# A token for this job alone. srun hands it to the nodes in their environment.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
# Slurm signals all of Ray at once, and a node would wait 30 s for a head that is already gone.
export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0

scratch=$(new_folder)
trap end_nodes EXIT
# Slurm warns of the time limit with USR1. TERM is scancel, or a preemption, which Slurm requeues.
stop=
trap 'stop=${stop:-limit}' USR1
trap 'stop=cancelled' TERM

# This script runs on the first host, beside the head, which writes its address once it is up.
mapfile -t hosts < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
start_node "${hosts[0]}" head "$scratch"
until [[ -s $scratch/ray/ray_current_cluster ]]; do
    [[ $stop != cancelled ]] || exit 130
    [[ $stop != limit ]] || fail "the time limit came before Ray had started. Ask for more --time."
    kill -0 $! 2> /dev/null || fail "Ray's head did not start."
    sleep 1 || true
done
address=$(< "$scratch/ray/ray_current_cluster")
for host in "${hosts[@]:1}"; do
    start_node "$host" "$address"
done

# In the background, since bash runs no trap while it waits for a foreground command.
TMPDIR=$scratch gsp-tune sweep "$@" --address "$address" &
driver=$!
[[ -n $stop ]] || wait "$driver" || true
if [[ -n $stop ]]; then
    # A cancelled job's driver has had Slurm's own TERM, and a second would cut its tidying short.
    # It may hang, with Ray gone, and this script must tidy up before Slurm's KILL at 30 s.
    patience=15
    if [[ $stop == limit ]]; then
        kill -TERM "$driver" 2> /dev/null || true
        patience=60
    fi
    while ((patience--)); do
        kill -0 "$driver" 2> /dev/null || break
        sleep 1 || true
    done
    kill -KILL "$driver" 2> /dev/null || true # A killed sweep resumes too.
fi
status=0
wait "$driver" || status=$?
end_nodes
trap - EXIT

# A sweep that ended by itself exits with 0, 1 or 2, and a stopped one with 130 or by our signal.
if [[ $stop == limit ]] && ((status > 2)); then
    # Without a bound, a trial that outlasts the limit would requeue for ever.
    ((${SLURM_RESTART_COUNT:-0} < ${GSP_TUNE_REQUEUES:-20})) ||
        fail "out of time, and of requeues (GSP_TUNE_REQUEUES). Submit it again to resume."
    echo "slurm.sbatch: out of time. Requeueing job $SLURM_JOB_ID, which will resume."
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
