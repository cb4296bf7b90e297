#!/bin/sh
# Writes a new cluster's secret and first administrator to a file of variables, which suits
# Compose, kubectl and systemd alike. It leaves a file that exists as it is.
#
#   new-secrets.sh FILE
set -eu
file=${1:?usage: new-secrets.sh FILE}

random() { od -An -N"$1" -tx1 /dev/urandom | tr -d ' \n'; }

if [ ! -e "$file" ]; then
	secret=$(random 24) password=$(random 12)
	umask 077
	printf 'WARREN_CLUSTER_SECRET=%s\nWARREN_DEFAULT_USER=admin\nWARREN_DEFAULT_PASS=%s\n' "$secret" "$password" >"$file"
fi
echo "The administrator's name and first password are in $file."
