#!/bin/sh
# Runs a build script in Fission's builder. It starts in the source Package, which has the folders `home` and `project`.
# Usage: sh run.sh SECONDS MARK
#
# It always succeeds, since Fission would run a command that fails four more times. `status` says how the build went.

work=$(mktemp -d)
mkdir -p "$work/tmp" "$DEPLOY_PKG" project
mv home project hidden "$work"
if [ -s ca.pem ]; then
    cat ca.pem /etc/ssl/certs/ca-certificates.crt >"$work/ca.pem" 2>/dev/null
    for name in SSL_CERT_FILE PIP_CERT NODE_EXTRA_CA_CERTS COMPOSER_CAFILE GIT_SSL_CAINFO; do
        export "$name=$work/ca.pem"
    done
fi
while IFS= read -r setting; do
    export "${setting?}"
done <./env

# A builder serves one tenant, and its cache goes with its pod. Go keeps the image's own.
export CACHE="${TMPDIR:-/tmp}/fission-console-cache" GOCACHE="${GOCACHE:-$HOME/.cache/go-build}"
[ "$(du -sk "$CACHE" 2>/dev/null | cut -f 1)" -le "$CACHE_LIMIT_KB" ] 2>/dev/null || rm -rf "$CACHE"
mkdir -p "$CACHE"
export HOME="$work/home" TMPDIR="$work/tmp"

# Fission passes no link on, in either direction, so they travel as a list.
cd "$work/project" || exit
tab=$(printf '\t')
if [ -f 0-console-links ]; then
    while IFS=$tab read -r name target; do
        mkdir -p "$(dirname "./$name")" && ln -s -- "$target" "./$name"
    done <0-console-links
    rm 0-console-links
fi

# Puts *** in $line for each secret. The server does the same for the whole log.
hide_secrets() {
    while IFS= read -r secret; do
        shown=
        while case $line in *"$secret"*) true ;; *) false ;; esac do
            shown="$shown${line%%"$secret"*}***" line=${line#*"$secret"}
        done
        line=$shown$line
    done <"$work/hidden"
}

# Marked lines go to the pod's log, where the server reads them as the build runs. Fission keeps them in an object too.
{
    timeout "$1" sh "$HOME/build.sh" 2>&1
    echo $? >"$DEPLOY_PKG/status"
} | tee "$work/log" | {
    count=0
    while IFS= read -r line; do
        count=$((count + 1))
        [ $count -gt 2000 ] || { hide_secrets && printf '%s %s %.300s\n' "$2" $count "$line"; }
    done
} &
# Not for the pipe's end, which a process that the build left running would put off.
until [ -s "$DEPLOY_PKG/status" ]; do sleep 0.1; done
for _ in 1 2 3 4 5 6 7 8 9 10; do kill -0 $! 2>/dev/null && sleep 0.1; done
kill $! 2>/dev/null
# More than the server keeps, since this may cut a secret in two.
tail -c 262144 "$work/log" >"$DEPLOY_PKG/log"

if [ "$(cat "$DEPLOY_PKG/status")" = 0 ]; then
    {
        pwd
        find . -type l | while IFS= read -r name; do printf '%s\t%s\n' "$name" "$(readlink "$name")"; done
    } >"$work/links"
    find . ! -type d ! -type f -exec rm -f {} +
    mv "$work/links" 0-console-links
    mv "$work/project" "$DEPLOY_PKG"
fi
cd / && rm -rf "$work"
exit 0
