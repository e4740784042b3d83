#!/usr/bin/env bash
# A team's MLflow server on PostgreSQL, with passwords. Needs: pip install '.[server]'
#
#   launch/mlflow-server.sh STATE_FOLDER [MLFLOW_OPTION...]
#
# PGHOST, PGUSER and ~/.pgpass (or PGPASSWORD) say how to reach the databases `mlflow` and
# `mlflow_auth`. The first start needs MLFLOW_AUTH_ADMIN_PASSWORD, for the user `admin`.
# It listens on loopback: put a proxy with TLS in front, and name it with --allowed-hosts.
# Add users with mlflow-user.py.
set -euo pipefail

state=${1:?usage: mlflow-server.sh STATE_FOLDER [MLFLOW_OPTION...]}
shift
umask 077
mkdir -p "$state"
state=$(realpath "$state")

cat > "$state/auth.ini" <<INI
[mlflow]
default_permission = READ
database_uri = postgresql+psycopg2:///mlflow_auth
admin_username = admin
auth_cache_ttl_seconds = 60
INI
[[ -s $state/secret ]] || python -c 'import secrets; print(secrets.token_hex(32))' > "$state/secret"

# The UI searches with POST, which MLflow refuses from an origin that it was not told of. So each
# host that is named in full is also an origin, unless --cors-allowed-origins says otherwise.
hosts=${MLFLOW_SERVER_ALLOWED_HOSTS:-} previous='' origins=''
for option; do
    [[ $previous != --allowed-hosts ]] || hosts=$option
    [[ $option != --allowed-hosts=* ]] || hosts=${option#*=}
    previous=$option
done
IFS=', ' read -ra names <<< "$hosts"
for name in "${names[@]}"; do
    [[ $name == *'*'* ]] || origins+=${origins:+,}https://$name
done
export MLFLOW_SERVER_CORS_ALLOWED_ORIGINS=${MLFLOW_SERVER_CORS_ALLOWED_ORIGINS:-$origins}

# A newer MLflow would upgrade the team's database in place, and lock older ones out of it.
python - << 'PYTHON'
from gsp_tune.errors import GspTuneError
from gsp_tune.tracking.store import require_same_schema

try:
    require_same_schema("postgresql+psycopg2:///mlflow")
except GspTuneError as error:
    raise SystemExit(f"Error: {error}")
PYTHON

MLFLOW_FLASK_SERVER_SECRET_KEY=$(< "$state/secret")
export MLFLOW_FLASK_SERVER_SECRET_KEY MLFLOW_AUTH_CONFIG_PATH=$state/auth.ini
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
exec mlflow server --app-name basic-auth --host 127.0.0.1 --workers 2 \
    --backend-store-uri postgresql+psycopg2:///mlflow --artifacts-destination "$state/artifacts" "$@"
