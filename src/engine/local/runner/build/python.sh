#!/usr/bin/env bash
set -eu

[ -f requirements.txt ] || exit 0
# With this date set, compiled modules are checked against their source's hash: a package keeps no file times.
SOURCE_DATE_EPOCH=315532800 "$TOOLCHAIN" -m pip install --requirement requirements.txt --target "$OUT" \
    --no-input --no-cache-dir --no-warn-script-location --no-warn-conflicts --disable-pip-version-check --progress-bar off
