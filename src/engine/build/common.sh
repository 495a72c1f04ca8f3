#!/bin/sh
# The start of every build script. Fission's builder images have no bash.
#
# A script starts in a copy of the project, and what it leaves there is deployed. It gets its plan's variables, and:
#   TOOLCHAIN  the interpreter, or the Go tool
#   CACHE      a folder that this tenant's builds share
#   HOME       a folder of its own, with the operator's settings for the installers
set -eu
export CI=true NO_COLOR=1

# cause.rs looks for this mark.
fail() {
    echo "fission-console: $*"
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

note_if_unset() {
    printenv "$1" >/dev/null || echo "The registry settings name $1, and the function has no secret of that name"
}

# shellcheck source=/dev/null
. "$HOME/secrets.sh"
rm "$HOME/secrets.sh"
