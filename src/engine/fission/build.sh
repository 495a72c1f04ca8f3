#!/bin/sh
# Runs in Fission's builder, in the source folder, around the image's own `build`.
# Usage: sh .fission-console/build.sh SECONDS

own=$(mktemp -d)
cp .fission-console/* "$own"
rm -r .fission-console

# npm would link a local dependency, and Fission refuses links in a package.
export npm_config_install_links=true npm_config_bin_links=false npm_config_omit=dev
export npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore COMPOSER_NO_DEV=1

if [ -s "$own/ca.pem" ]; then
    cat /etc/ssl/certs/ca-certificates.crt >>"$own/ca.pem" 2>/dev/null
    for name in SSL_CERT_FILE PIP_CERT NODE_EXTRA_CA_CERTS COMPOSER_CAFILE GIT_SSL_CAINFO; do
        export "$name=$own/ca.pem"
    done
fi
while IFS= read -r setting; do
    export "${setting?}"
done <"$own/env"

[ ! -f "$own/old-program" ] || export OLD_PROGRAM="$own/old-program"

# The builder reads standard error only after standard output has ended, so a long log would block: it goes to a file.
# Go's `build` makes a plugin, and Ruby's does nothing without a lock file.
# shellcheck disable=SC2016 # the inner shell expands it
timeout "$1" sh -c 'if [ -f "$0/go.sh" ]; then
    TOOLCHAIN=go OUT=$DEPLOY_PKG PROGRAM=worker exec bash "$0/go.sh"
fi
if [ -f Gemfile ] && [ ! -f Gemfile.lock ] && command -v bundle >/dev/null; then
    bundle lock || exit
fi
exec build' "$own" >"$own/log" 2>&1
status=$?

grep -v '^++* ' "$own/log" | tail -c 60000
case $status in
    124 | 143) echo "the build did not finish in $1 seconds" ;;
    137) echo "the build ran out of memory" ;;
esac
rm -r "$own"

# Fission would run a command that fails four more times, and keep only the last log. So a failure is told by a file.
if [ $status -ne 0 ]; then
    rm -rf "$DEPLOY_PKG"
    mkdir "$DEPLOY_PKG"
    echo $status >"$DEPLOY_PKG/.fission-console-failed"
fi
