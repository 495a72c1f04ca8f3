#!/bin/sh
# Installs with npm, pnpm or Yarn, runs the project's build, and then drops the development dependencies.

has npm || fail "npm is not installed on this server"
unset NODE_ENV
export npm_config_cache="$CACHE/npm" npm_config_update_notifier=false npm_config_audit=false npm_config_fund=false
# What the registry offers is asked anew; what was downloaded is kept.
[ -n "$LOCK" ] || export npm_config_prefer_online=true

# fetch PACKAGE VERSION: puts that package manager first in PATH.
fetch() {
    tools=$CACHE/tools/$MANAGER-$2
    if [ ! -d "$tools" ]; then
        echo "Fetching $MANAGER $2"
        mkdir -p "$TMPDIR/$MANAGER" "$CACHE/tools"
        npm install --prefix "$TMPDIR/$MANAGER" --loglevel=error "$1@$2" >/dev/null ||
            fail "$MANAGER $2 cannot be fetched from the server's registry"
        mv "$TMPDIR/$MANAGER" "$tools"
    fi
    PATH=$tools/node_modules/.bin:$PATH
}

# The version that the project names, or else the newest that reads its lock file.
wanted=$MANAGER_VERSION
if [ -z "$wanted" ] && [ -n "$LOCK" ]; then
    case $MANAGER:$(grep -m 1 '^lockfileVersion\|^__metadata' "$LOCK" | tr -d "\"' ") in
        pnpm:*:5.*) wanted=7 ;;
        pnpm:*:6.*) wanted=8 ;;
        yarn:__metadata*) wanted=4 ;;
    esac
fi
case $MANAGER:$wanted in
    npm:*) ;;
    pnpm:) has pnpm || fetch pnpm "$OUR_PNPM" ;;
    pnpm:*) fetch pnpm "$wanted" ;;
    yarn: | yarn:1.*) [ "$(cd "$TMPDIR" && yarn --version 2>/dev/null)" = "$OUR_YARN" ] || fetch yarn "$OUR_YARN" ;;
    yarn:*) fetch @yarnpkg/cli-dist "$wanted" && MANAGER=berry ;;
esac

# Put back at the end, since what is deployed has the project's own.
cp package.json "$TMPDIR"
if [ -n "$PREPARE" ]; then
    echo "Git's hooks are not set up here, so the prepare script is: $PREPARE"
    npm pkg set "scripts.prepare=$PREPARE"
fi
[ -z "$LOCK" ] || { cp "$LOCK" "$TMPDIR/lock" && echo "Installing what $LOCK names"; }
# Scripts need the development dependencies, as they have them on the author's machine.
if [ -n "$WITH_DEV" ]; then production=; else production=1; fi

case $MANAGER in
    npm)
        if [ -n "$LOCK" ]; then command=ci; else command=install; fi
        npm "$command" --foreground-scripts ${production:+--omit=dev}
        ;;
    pnpm)
        export npm_config_store_dir="$CACHE/pnpm" npm_config_package_import_method=copy npm_config_side_effects_cache=false
        # It fills in a registry's variables only in the user's own file.
        grep -s '[$]{' .npmrc >>"$HOME/.npmrc" || true
        # Before version 10 it ran every install script, so a project that lists none may rely on them.
        grep -qs 'BuiltDependencies\|allowBuilds' package.json pnpm-workspace.yaml ||
            export npm_config_dangerously_allow_all_builds=true
        if [ -n "$LOCK" ]; then frozen=--frozen-lockfile; else frozen=--no-frozen-lockfile; fi
        pnpm install "$frozen" --reporter=append-only ${production:+--prod}
        ;;
    yarn)
        export YARN_CACHE_FOLDER="$CACHE/yarn"
        # Its lock names the public registry, under either tool's default, where npm's stands for whichever is set.
        registry=$(npm config get registry)
        for tool in ${LOCK:+yarn npm}; do
            public=$(cd "$TMPDIR" && HOME=$TMPDIR "$tool" config get registry)
            sed -i "s#\"${public%/}/#\"${registry%/}/#" "$LOCK"
        done
        yarn install --non-interactive --no-progress ${LOCK:+--frozen-lockfile} ${production:+--production}
        ;;
    berry)
        export YARN_GLOBAL_FOLDER="$CACHE/berry" YARN_NODE_LINKER=node-modules YARN_ENABLE_TELEMETRY=0
        export YARN_ENABLE_INLINE_BUILDS=1
        # It would take the nearest lock file above for the project's.
        if [ -n "$LOCK" ]; then yarn install --immutable; else : >yarn.lock && yarn install --no-immutable; fi
        ;;
esac

case $BUILD:$MANAGER in
    root:berry) yarn run build ;;
    root:*) "$MANAGER" run build ;;
    workspaces:pnpm) pnpm --recursive --if-present run build ;;
    workspaces:berry) yarn workspaces foreach --all --topological-dev run build ;;
    workspaces:*) npm run build --workspaces --if-present ;;
esac

# `npm prune` would also remove what scripts generated in node_modules.
prune_npm() {
    [ -f node_modules/.package-lock.json ] || return 0
    "$TOOLCHAIN" -e '
        const { packages } = require("./node_modules/.package-lock.json");
        for (const [path, { dev }] of Object.entries(packages)) {
            if (dev && /(^|\/)node_modules\//.test(path)) fs.rmSync(path, { recursive: true, force: true });
        }'
    rm node_modules/.package-lock.json
    find . -path '*/node_modules/.bin/*' -type l ! -exec test -e {} \; -exec rm {} +
}

# The others may empty node_modules to prune it, so what scripts generated there, as Prisma does, is put back.
prune() {
    [ -d node_modules ] || return 0
    find node_modules -type d -name .prisma -prune >"$TMPDIR/generated"
    [ ! -s "$TMPDIR/generated" ] || tar -cf "$TMPDIR/generated.tar" -T "$TMPDIR/generated"
    "$@"
    [ ! -s "$TMPDIR/generated" ] || tar -xf "$TMPDIR/generated.tar"
}
case $WITH_DEV:$MANAGER in
    1:npm) prune_npm ;;
    1:pnpm) prune pnpm prune --prod --ignore-scripts ;;
    :berry) prune yarn workspaces focus --all --production ;;
    # Yarn prunes only by installing again, which would undo or repeat what the project's scripts did.
esac

cp "$TMPDIR/package.json" .
[ -z "$LOCK" ] || cp "$TMPDIR/lock" "$LOCK"
# These have the time of the install, which would make each one a new layer.
rm -rf node_modules/.modules.yaml node_modules/.pnpm-workspace-state* node_modules/.cache .yarn/install-state.gz
