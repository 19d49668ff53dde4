#!/bin/bash
# A one-machine SLURM in the folder $1, with the install and home read-only, as on a compute node.
# Run it under `unshare --net --mount --pid --fork`: nothing can then reach it, and nothing of it outlives it.
set -eu
dir=$1
shift
ip link set lo up
ip address add 127.0.0.2/8 dev lo
for path in "$@"; do
  mount --bind "$path" "$path"
  mount -o remount,bind,ro "$path"
done
mkdir "$dir/state" "$dir/spool"
host=$(hostname -s)
cat > "$dir/slurm.conf" <<CONF
ClusterName=local
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$dir/munge.sock
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=$host NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=debug Nodes=ALL Default=YES MaxTime=INFINITE State=UP
CONF
(umask 077 && head -c 1024 /dev/urandom > "$dir/munge.key")
munged --foreground --force --socket="$dir/munge.sock" --key-file="$dir/munge.key" --pid-file="$dir/munge.pid" \
  --seed-file="$dir/munge.seed" --log-file="$dir/munge.log" &
until [ -S "$dir/munge.sock" ]; do sleep 0.1; done
slurmctld -D &
slurmd -D &
wait
