#!/usr/bin/env bash
set -eu

# The compiled standard library is shared and read-only, so a tenant's cache starts as links into it.
if [ -n "${SEED-}" ] && [ ! -d "$GOCACHE" ]; then
    mkdir "$GOCACHE"
    cp -Rs "$SEED"/?? "$GOCACHE"
fi

[ -f go.mod ] || "$TOOLCHAIN" mod init function >/dev/null 2>&1
modules=mod # Fetches what is imported, and completes go.mod and go.sum.
[ ! -f vendor/modules.txt ] || modules=vendor
GOWORK=off "$TOOLCHAIN" build -mod="$modules" -modcacherw -buildvcs=false -ldflags='-s -w' -o "$OUT/$PROGRAM" .
