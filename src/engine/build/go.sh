#!/bin/sh
# Compiles the project, which has the worker's files in it, into $PROGRAM.

export GOCACHE="${GOCACHE-$CACHE/go-build}" GOMODCACHE="$CACHE/go-modules" GOWORK=off
# The compiled standard library is shared and read-only, so a tenant's cache starts as links into it.
if [ -n "${SEED-}" ] && [ ! -d "$GOCACHE" ]; then
    mkdir "$GOCACHE"
    cp -Rs "$SEED"/?? "$GOCACHE"
fi

# For a rebuild. The old program is read, and never run.
old=
[ ! -f "$HOME/old-program" ] || old=$("$TOOLCHAIN" version -m "$HOME/old-program")

if [ ! -f go.mod ]; then
    "$TOOLCHAIN" mod init function >/dev/null 2>&1
    # The `go` line decides how loops and ServeMux behave, so a rebuild does not raise it.
    was=$(echo "$old" | sed -n '1s/.*: go\([0-9]*\.[0-9]*\).*/\1/p')
    if [ -n "$was" ]; then
        now=$("$TOOLCHAIN" env GOVERSION)
        [ "$(printf '%s\n' "$was" "${now#go}" | sort -V | head -1)" != "$was" ] || "$TOOLCHAIN" mod edit -go="$was"
    fi
fi
modules=mod # Fetches what is imported, and completes go.mod and go.sum.
[ ! -f vendor/modules.txt ] || modules=vendor

# A rebuild gets the modules that the old program had, also where go.mod leaves them open.
echo "$old" | while read -r kind module version sum; do
    if [ "$kind" = dep ] && [ $modules = mod ]; then
        "$TOOLCHAIN" mod edit -require="$module@$version"
        # A module that go.mod replaces has no sum.
        [ -z "$sum" ] || printf '\n%s\n' "$module $version $sum" >>go.sum
    fi
done

"$TOOLCHAIN" build -mod="$modules" -modcacherw -buildvcs=false -ldflags='-s -w' -o "$PROGRAM" .
