#!/bin/sh
# Installs into vendor/bundle with Bundler, which adds this platform to a lock file that was made on another.

has bundle || fail "Bundler is not installed on this server"
unset BUNDLE_APP_CONFIG GEM_HOME
export BUNDLE_USER_CACHE="$CACHE/bundler" BUNDLE_GLOBAL_GEM_CACHE=true BUNDLE_SILENCE_ROOT_WARNING=1

# The Gemfile's list, as the lock file repeats it.
listed() {
    tr -d '\r' <Gemfile.lock | sed -n '/^DEPENDENCIES/,/^$/p'
}
if [ -f Gemfile.lock ]; then
    before=$(listed)
    # Bundler would start that version of itself, also in the function's process.
    sed -i '/^BUNDLED WITH/,$d' Gemfile.lock
fi

# In .bundle/config, which is deployed, so that the function and `bundle exec` find the gems too.
bundle config set --local path vendor/bundle
bundle config set --local without development:test
for setting in deployment frozen; do bundle config set --local "$setting" false; done
bundle install

[ "${before-$(listed)}" = "$(listed)" ] || fail "Gemfile.lock does not agree with Gemfile: run \`bundle install\`, and deploy both"
rm -rf vendor/bundle/ruby/*/cache vendor/bundle/ruby/*/bundler/gems/*/.git
mkdir -p vendor/bundle
# The worker runs `bundler/setup` where it finds this.
: >vendor/bundle/0-console-setup
