# shellcheck shell=bash
# What the scripts share. Source it from the top of the checkout.

export WEFT_TOOLS="${WEFT_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/weft}"

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo --preserve-env=WEFT_TOOLS "$@"; fi
}

# test_as_root COMMAND...: as root itself, since under sudo weft would run a recorded command as the user. What that
# leaves in the checkout and the tools directory then goes back to the user.
test_as_root() {
    local status=0
    as_root env -u SUDO_UID -u SUDO_GID PYTHONDONTWRITEBYTECODE=1 \
        GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=safe.directory GIT_CONFIG_VALUE_0="$PWD" "$@" || status=$?
    [ "$(id -u)" = 0 ] || as_root chown --recursive --no-dereference --from=0 "$(id -u):$(id -g)" build "$WEFT_TOOLS"
    return $status
}

# install_debian PACKAGE...
install_debian() {
    local package missing=()
    for package in "$@"; do
        dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    echo "installing ${missing[*]}" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
}

# install_conda DIRECTORY SPEC...: conda-forge packages into $WEFT_TOOLS/DIRECTORY. Needs `scripts/setup test`.
install_conda() {
    local prefix="$WEFT_TOOLS/$1"
    shift
    [ -f "$prefix/.installed" ] && return
    echo "installing $*" >&2
    "$WEFT_TOOLS/venv/bin/python" scripts/conda_install.py "$prefix" "$@"
    touch "$prefix/.installed"
}
