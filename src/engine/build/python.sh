#!/bin/sh
# Installs into .venv with uv. A lock file of any tool becomes a list with hashes, so it can come from any mirror.

if ! has uv; then
    tools=$CACHE/tools/uv-$OUR_UV
    if [ ! -d "$tools" ]; then
        echo "Fetching uv $OUR_UV"
        "$TOOLCHAIN" -m pip install --quiet --no-input --no-cache-dir --disable-pip-version-check --only-binary :all: \
            --target "$TMPDIR/uv" "uv==$OUR_UV" || fail "uv $OUR_UV cannot be fetched from the server's package index"
        mkdir -p "$CACHE/tools" && mv "$TMPDIR/uv" "$tools"
    fi
    PATH=$tools/bin:$PATH
fi
export UV_CACHE_DIR="$CACHE/uv" UV_LINK_MODE=copy UV_NO_PROGRESS=1 UV_PYTHON_DOWNLOADS=never UV_SYSTEM_CERTS=1
# What the index offers is asked anew; what was downloaded is kept.
rm -rf "$UV_CACHE_DIR"/simple-*

locked=$TMPDIR/locked.txt
# from_uv_lock [--script FILE]
from_uv_lock() {
    indexes=$(sed -n 's/^source = { registry = "\(http[^"]*\)" }.*/\1/p' "$LOCK" | sort -u)
    # Named, these count as the project's own, so that the server's mirror is no reason to lock again.
    UV_INDEX=$(echo "$indexes" | tr '\n' ' ') uv lock --check --python "$TOOLCHAIN" "$@" ||
        fail "$LOCK does not agree with its list of dependencies: run \`uv lock\`, and deploy both"
    uv export --frozen --no-default-groups --python "$TOOLCHAIN" --quiet --output-file "$locked" "$@"
    for index in $indexes; do
        ! grep -qsF "${index%/}" pyproject.toml uv.toml "${LOCK%.lock}" || echo "--extra-index-url $index" >>"$locked"
    done
}

tool() {
    uv tool run --python "$TOOLCHAIN" --quiet "$@"
}

case $LOCK in
    uv.lock) from_uv_lock ;;
    *.py.lock) from_uv_lock --script "${LOCK%.lock}" ;;
    poetry.lock)
        POETRY_VIRTUALENVS_CREATE=false tool --from 'poetry>=2.2,<3' --with 'poetry-plugin-export<2' \
            poetry export --only main --output "$locked"
        ;;
    Pipfile.lock)
        tool --from 'pipenv>=2025,<2027' pipenv --version
        tool --from 'pipenv>=2025,<2027' pipenv verify ||
            fail "Pipfile.lock does not agree with Pipfile: run \`pipenv lock\`, and deploy both"
        tool --from 'pipenv>=2025,<2027' pipenv requirements --hash >"$locked"
        ;;
esac

set --
if [ -n "$LOCK" ]; then
    echo "Installing what $LOCK names"
    [ ! -f requirements.txt ] || echo "requirements.txt is not read, since the project has a lock file"
    # The hashes say which file is meant, whichever index has it.
    set -- --no-deps --index-strategy unsafe-first-match --requirements "$locked"
    ! grep -q '^--index-url ' "$locked" || OWN_INDEX=1
else
    for list in $LISTS; do set -- "$@" --requirements "$list"; done
fi
# uv's own lock lists the project.
[ -z "$OWN_PACKAGE" ] || [ "$LOCK" = uv.lock ] || set -- "$@" --editable .
# Unlike pip, uv would prefer the server's indexes to the one that the list names.
[ -z "$OWN_INDEX" ] || [ ! -f "$HOME/.config/uv/uv.toml" ] || sed -i '/index-url =/d;/^find-links/d' "$HOME/.config/uv/uv.toml"

uv venv --no-project --relocatable --python "$TOOLCHAIN" --quiet .venv
# A package keeps no file times, so compiled modules must not depend on them.
PYC_INVALIDATION_MODE=UNCHECKED_HASH uv pip install --python .venv/bin/python --compile-bytecode "$@"

# The environment runs in another folder, and perhaps with another copy of this interpreter.
for file in .venv/lib/python*/site-packages/*.pth; do
    [ ! -f "$file" ] || sed -i "s|^$PWD|../../../..|" "$file"
done
for file in .venv/lib/python*/site-packages/_*editable*.py; do
    [ -f "$file" ] || continue
    sed -i "s|'$PWD|__file__.rpartition('/.venv/')[0] + '|g" "$file"
    rm -f "${file%/*}/__pycache__/$(basename "$file" .py)".*
done
# These have the time of the install, which would make each one a new layer.
for file in .venv/lib/python*/site-packages/*.dist-info/uv_cache.json; do
    [ ! -f "$file" ] || { rm "$file" && sed -i '/uv_cache.json/d' "${file%/*}/RECORD"; }
done
rm -f .venv/bin/python .venv/bin/python3* .venv/bin/*activate* .venv/bin/pydoc.bat .venv/lib64 .venv/pyvenv.cfg
# The worker sets both variables, and a child process may have been given others.
cat >.venv/bin/python <<END
#!/bin/sh
export PYTHONUSERBASE="\${PYTHONUSERBASE:-\${0%/bin/*}}"
exec "\${CONSOLE_PYTHON:-$("$TOOLCHAIN" -c 'import sys; print(sys.executable)')}" "\$@"
END
chmod +x .venv/bin/python
ln -s python .venv/bin/python3
