#!/usr/bin/env bash
set -eu

# The compiled standard library is shared and read-only, so a tenant's cache starts as links into it.
if [ -n "${SEED-}" ] && [ ! -d "$GOCACHE" ]; then
    mkdir "$GOCACHE"
    cp -Rs "$SEED"/?? "$GOCACHE"
fi

export GOWORK=off
old=
[ -z "${OLD_PROGRAM-}" ] || old=$("$TOOLCHAIN" version -m "$OLD_PROGRAM")

if [ ! -f go.mod ]; then
    "$TOOLCHAIN" mod init function >/dev/null 2>&1
    # The `go` line decides how loops and ServeMux behave, so a rebuild does not raise it.
    if [[ $old =~ :\ go([0-9]+\.[0-9]+) ]]; then
        was=${BASH_REMATCH[1]} now=$("$TOOLCHAIN" env GOVERSION)
        [[ $(printf '%s\n' "$was" "${now#go}" | sort -V | head -1) != "$was" ]] || "$TOOLCHAIN" mod edit -go="$was"
    fi
fi
modules=mod # Fetches what is imported, and completes go.mod and go.sum.
[ ! -f vendor/modules.txt ] || modules=vendor

# A rebuild gets the modules that the old program had, also where go.mod leaves them open.
while read -r kind module version sum; do
    if [[ $kind == dep && $modules == mod ]]; then
        "$TOOLCHAIN" mod edit -require="$module@$version"
        # A module that go.mod replaces has no sum.
        [ -z "$sum" ] || printf '\n%s\n' "$module $version $sum" >>go.sum
    fi
done <<<"$old"

"$TOOLCHAIN" build -mod="$modules" -modcacherw -buildvcs=false -ldflags='-s -w' -o "$OUT/$PROGRAM" .
