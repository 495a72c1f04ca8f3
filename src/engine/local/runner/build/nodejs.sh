#!/usr/bin/env bash
set -eu

[ -f package.json ] || exit 0
command -v npm >/dev/null || { echo "npm is not installed on this server" && exit 1; }
export npm_config_update_notifier=false
# This hook sets up a developer's checkout, with development dependencies that are not installed here.
! grep -q '"prepare"' package.json || npm pkg delete scripts.prepare
npm install --omit=dev --install-links --no-audit --no-fund
[ ! -d node_modules ] || mv node_modules "$OUT"
