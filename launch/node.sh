#!/usr/bin/env bash
# Runs one Ray node in the foreground, until Ctrl-C. Needs gsp-tune's environment to be active.
#
#   launch/node.sh head [RAY_OPTION...]
#   launch/node.sh HEAD_HOST:6379 [RAY_OPTION...]
#
# The head makes the cluster's token. Copy it to each other machine first:
#   ssh HOST 'umask 077; mkdir -p .ray; cat > .ray/auth_token' < ~/.ray/auth_token
set -euo pipefail

role=${1:?usage: node.sh head|HEAD_HOST:PORT [RAY_OPTION...]}
shift
export RAY_AUTH_MODE=token

if [[ $role == head ]]; then
    # Without this file a head asks the clouds' metadata addresses who the provider is.
    [[ -e ~/ray_bootstrap_config.yaml ]] || echo '{}' > ~/ray_bootstrap_config.yaml
    ray get-auth-token --generate > /dev/null
    exec ray start --block --head --disable-usage-stats --include-dashboard=false "$@"
fi
exec ray start --block --address "$role" "$@"
