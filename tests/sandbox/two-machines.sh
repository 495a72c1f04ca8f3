#!/bin/sh
# Started in empty network and mount namespaces, makes them a machine with the addresses 198.51.100.1 and 10.9.0.1, and
# runs its arguments there. The only other machine on that network has the addresses below, listens on their ports 8000
# and 8001, and is the name server, for which every name is 10.9.0.1.
set -eu
PATH=$PATH:/usr/sbin:/sbin

serve='
import socket
ports = [socket.create_server(("", port)) for port in (8001, 8000)]
dns = socket.socket(type=socket.SOCK_DGRAM)
dns.bind(("", 53))
dns.settimeout(900)
while True:
    query, asker = dns.recvfrom(512)
    question = query[12:query.index(0, 12) + 5]
    is_a = question.endswith(b"\0\1\0\1")
    answer = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4" + socket.inet_aton("10.9.0.1") if is_a else b""
    dns.sendto(query[:2] + b"\x81\x80\0\1\0" + bytes([is_a, 0, 0, 0, 0]) + question + answer, asker)
'
unshare --net setpriv --pdeathsig KILL python3 -c "$serve" &
other=$!
until [ "$(readlink /proc/$other/ns/net)" != "$(readlink /proc/$$/ns/net)" ] && grep -q ':0035 ' /proc/$other/net/udp; do
    kill -0 $other
    sleep 0.05
done

ip -batch - <<END
link set lo up
link add here type veth peer name there netns $other
address add 198.51.100.1/24 dev here
address add 10.9.0.1/24 dev here
link set here up
route add default via 198.51.100.2
END
nsenter --net=/proc/$other/ns/net ip -batch - <<END
address add 198.51.100.2/24 dev there
address add 10.9.0.2/24 dev there
address add 10.0.2.15/32 dev there
address add 100.64.0.2/32 dev there
address add 169.254.7.2/32 dev there
address add 172.16.0.2/32 dev there
address add 192.168.0.2/32 dev there
link set there up
END

resolver=$(mktemp)
echo 'nameserver 10.9.0.2' >"$resolver"
chmod a+r "$resolver"
mount --bind "$resolver" /etc/resolv.conf

CONSOLE_TEST_TWO_MACHINES=1 exec setpriv --ambient-caps=-all --inh-caps=-all "$@"
