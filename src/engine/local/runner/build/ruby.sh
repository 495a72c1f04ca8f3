#!/usr/bin/env bash
set -eu

[ -f Gemfile ] || exit 0
command -v bundle >/dev/null || { echo "Bundler is not installed on this server" && exit 1; }
BUNDLE_PATH="$OUT/vendor/bundle" BUNDLE_WITHOUT=development:test BUNDLE_IGNORE_CONFIG=1 bundle install
rm -rf "$OUT"/vendor/bundle/ruby/*/cache
