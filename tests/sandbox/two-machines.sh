#!/bin/sh
# Started in an empty network namespace, makes it a machine with the address 198.51.100.1, and runs its arguments there.
# The only other machine in that world listens on port 8000 of 198.51.100.2 and of the link-local 169.254.7.2.
set -eu
PATH=$PATH:/usr/sbin:/sbin

listen='import socket, time; server = socket.create_server(("", 8000)); time.sleep(600)'
unshare --net setpriv --pdeathsig KILL python3 -c "$listen" &
other=$!
until [ "$(readlink /proc/$other/ns/net)" != "$(readlink /proc/$$/ns/net)" ] && grep -q ':1F40 ' /proc/$other/net/tcp; do
    kill -0 $other
    sleep 0.05
done

ip -batch - <<END
link set lo up
link add here type veth peer name there netns $other
address add 198.51.100.1/24 dev here
address add 169.254.7.1/24 dev here
link set here up
END
nsenter --net=/proc/$other/ns/net ip -batch - <<END
address add 198.51.100.2/24 dev there
address add 169.254.7.2/24 dev there
link set there up
END

CONSOLE_TEST_TWO_MACHINES=1 exec setpriv --ambient-caps=-all --inh-caps=-all "$@"
