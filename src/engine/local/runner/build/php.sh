#!/usr/bin/env bash
set -eu

[ -f composer.json ] || exit 0
composer=$(command -v composer) || { echo "Composer is not installed on this server" && exit 1; }
export COMPOSER_HOME="$HOME" COMPOSER_VENDOR_DIR=vendor COMPOSER_MIRROR_PATH_REPOS=1
printf %s "$COMPOSER_SETTINGS" >"$COMPOSER_HOME/config.json"
"$TOOLCHAIN" "$composer" install --no-dev --no-interaction --no-progress --no-ansi
[ ! -d vendor ] || mv vendor "$OUT"
