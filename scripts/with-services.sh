#!/usr/bin/env bash
# Runs a command beside PostgreSQL, SeaweedFS and a one-node Slurm. They come from conda-forge and Debian, have a network of their
# own with no way out, and end with the command. It needs micromamba, and root or sudo.
set -euo pipefail

# Not under a home folder, which may be closed to others: PostgreSQL will not run as root.
programs=/opt/covey-test-services

if [ -z "${COVEY_SERVICES:-}" ]; then
  as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo --preserve-env)
  packages=(iproute2 munge slurm-client slurmctld slurmd)
  if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
  fi
  [ -x "$programs/bin/weed" ] && [ -x "$programs/bin/postgres" ] ||
    "${as_root[@]}" "$(command -v micromamba)" create --yes --quiet --prefix "$programs" --override-channels --channel conda-forge postgresql seaweedfs

  folder=$(mktemp -d /tmp/covey-services.XXXXXX)
  trap '"${as_root[@]}" rm -rf "$folder"' EXIT
  "${as_root[@]}" env "PATH=$PATH:/usr/sbin" "COVEY_SERVICES=$folder" \
    unshare --net --uts --mount --pid --fork --kill-child --mount-proc "$0" "$@"
  exit
fi

here=$COVEY_SERVICES
chmod 755 "$here"
hostname localhost
ip link set lo up
# Slurm resolves no name on a machine that has only 127.0.0.1.
ip address add 192.0.2.1/32 dev lo
mkdir "$here"/{postgres,weed,munge,slurm}
export PATH="$programs/bin:$PATH"

until_it_works() {
  for _ in $(seq 300); do "$@" >/dev/null 2>&1 && return || sleep 0.2; done
  tail -n 20 "$here"/*.log "$here"/postgres/*.log
  echo "This never worked: $*" >&2
  exit 1
}

chown nobody "$here/postgres"
cat >"$here/pg_ctl" <<END
#!/bin/sh
exec setpriv --reuid nobody --regid nogroup --clear-groups "$programs/bin/pg_ctl" --pgdata "$here/postgres/data" --silent "\$@"
END
chmod +x "$here/pg_ctl"
(cd "$here" && ./pg_ctl initdb -o '--username covey --auth trust --no-sync --locale C --encoding UTF8')
printf "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\n" >>"$here/postgres/data/postgresql.conf"
(cd "$here" && ./pg_ctl start --log "$here/postgres/server.log")
export PGHOST=127.0.0.1 PGUSER=covey

export AWS_ACCESS_KEY_ID=covey AWS_SECRET_ACCESS_KEY=only-for-tests AWS_ENDPOINT_URL=http://127.0.0.1:8333
export AWS_EC2_METADATA_DISABLED=true AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null
weed server -dir "$here/weed" -ip 127.0.0.1 -ip.bind 127.0.0.1 -s3 -master.telemetry=false -master.volumeSizeLimitMB 64 -volume.max 100 \
  >"$here/weed.log" 2>&1 &

mungekey --create --keyfile "$here/munge/key"
munged --foreground --force --key-file "$here/munge/key" --socket "$here/munge/socket" --pid-file "$here/munge/pid" \
  --seed-file "$here/munge/seed" >"$here/munge.log" 2>&1 &
export SLURM_CONF=$here/slurm/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=covey
SlurmctldHost=localhost
AuthInfo=socket=$here/munge/socket
StateSaveLocation=$here/slurm/state
SlurmdSpoolDir=$here/slurm/spool
SlurmctldPidFile=$here/slurm/controller.pid
SlurmdPidFile=$here/slurm/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
NodeName=localhost CPUs=4
PartitionName=all Nodes=localhost Default=YES
END
until_it_works test -S "$here/munge/socket"
slurmctld -D >"$here/slurmctld.log" 2>&1 &
slurmd -D >"$here/slurmd.log" 2>&1 &

until_it_works sh -c 'sinfo --noheader --format %t | grep -x idle'
until_it_works sh -c 'echo s3.bucket.create -name covey | timeout 20 weed shell -master 127.0.0.1:9333 | grep -i "created\|exists"'
until_it_works bash -c ': >/dev/tcp/127.0.0.1/8333'
"$@"
