# shellcheck shell=bash
# Functions that the scripts share. Source this file from the top of the checkout.

export WEFT_TOOLS="${WEFT_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/weft}"

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo --preserve-env=WEFT_TOOLS "$@"; fi
}

# test_as_root COMMAND...: runs tests as root. It hides sudo's variables, which would make weft run recorded commands as
# the calling user. Afterwards it gives the files that root made in build/ and the tools directory to that user.
test_as_root() {
    local status=0
    as_root env -u SUDO_UID -u SUDO_GID PYTHONDONTWRITEBYTECODE=1 \
        GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=safe.directory GIT_CONFIG_VALUE_0="$PWD" "$@" || status=$?
    [ "$(id -u)" = 0 ] || as_root chown --recursive --no-dereference --from=0 "$(id -u):$(id -g)" build "$WEFT_TOOLS"
    return $status
}

# missing_debian PACKAGE...: prints those that are not installed, one a line.
missing_debian() {
    # shellcheck disable=SC2016 # dpkg expands these
    comm -23 <(printf '%s\n' "$@" | sort -u) \
        <(dpkg-query --show --showformat='${Package} ${Status}\n' | awk '/ok installed$/ { print $1 }' | sort -u)
}

# install_debian PACKAGE...
install_debian() {
    local missing
    mapfile -t missing < <(missing_debian "$@")
    [ ${#missing[@]} = 0 ] && return
    echo "installing ${missing[*]}" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
}

# install_conda DIRECTORY SPEC...: installs conda-forge packages into $WEFT_TOOLS/DIRECTORY. Needs `scripts/setup test`.
install_conda() {
    local prefix="$WEFT_TOOLS/$1"
    shift
    [ -f "$prefix/.installed" ] && return
    echo "installing $*" >&2
    "$WEFT_TOOLS/venv/bin/python" scripts/conda_install.py "$prefix" "$@"
    touch "$prefix/.installed"
}
