#!/bin/bash
# A Slurm of two nodes, as process 1 of namespaces that end with it: cluster.sh FOLDER [NODE]
set -eu
cd "$1"
export SLURM_CONF=$PWD/slurm.conf

if (($# == 2)); then
  hostname "$2"
  mount -t tmpfs tmpfs unshared
  slurmd -D -N "$2" >"$2.log" 2>&1 &
  wait
  exit
fi

if [[ ${HPCGNN_TEST_SLURM-} ]]; then
  mount -t overlay overlay -o "lowerdir=$HPCGNN_TEST_SLURM/usr:/usr" /usr
  plugins=$(echo /usr/lib/*/slurm-wlm)
  mount --bind "$HPCGNN_TEST_SLURM$plugins" "$plugins"
fi
hostname login
mount --bind hosts /etc/hosts
mount -t tmpfs tmpfs /run
ip link set lo up
ip link add lan type bridge
ip address add 10.77.0.1/24 dev lan
ip link set lan up

mungekey --create --keyfile "$PWD/munge.key"
munged --force --key-file="$PWD/munge.key" --socket="$PWD/munge.sock" \
  --pid-file="$PWD/munge.pid" --log-file="$PWD/munge.log" --seed-file="$PWD/munge.seed"
slurmctld -D >controller.log 2>&1 &

for number in 1 2; do
  node=n$number
  ip netns add $node
  ip link add to-$node type veth peer name eth0 netns $node
  ip link set to-$node master lan up
  ip -n $node address add 10.77.0.1$number/24 dev eth0
  ip -n $node link set lo up
  ip -n $node link set eth0 up
  nsenter --net=/run/netns/$node unshare --uts --pid --fork --mount-proc bash "$0" "$1" $node &
done
wait
