#!/bin/sh
# Installs into vendor with Composer.

has composer || fail "Composer is not installed on this server"
export COMPOSER_HOME="$HOME/.composer" COMPOSER_CACHE_DIR="$CACHE/composer" COMPOSER_VENDOR_DIR=vendor
composer() {
    "$TOOLCHAIN" "$program" --no-interaction --no-ansi "$@"
}
program=$(unset -f composer && command -v composer)

# An install would only warn.
if [ -f composer.lock ] && composer validate --no-check-all --no-check-publish 2>&1 | grep 'lock file is not up to date'; then
    fail "composer.lock does not agree with composer.json: run \`composer update\`, and deploy both"
fi
# Left to itself it is random, which would make each install a new layer.
composer config --global autoloader-suffix Function
composer install --no-dev --no-progress
