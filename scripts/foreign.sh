# shellcheck shell=bash
# Unpacks Debian packages that cannot be installed on this machine (another CPU's, another release's, or kernels) into
# the tools directory. A private apt state keeps them apart from the system's. Source scripts/common.sh first.

# shellcheck source=scripts/packages.sh
. scripts/packages.sh

# start_apt DIRECTORY ARCH [SUITE]: sets `private_apt` up with this machine's Debian mirror and no installed packages.
start_apt() {
    local directory=$1 arch=$2 suite=${3:-}
    # shellcheck disable=SC2016 # apt expands these
    local debian=(apt-get indextargets --format '$(REPO_URI) $(RELEASE)' 'Origin: Debian' 'Identifier: Packages')
    [ -n "$("${debian[@]}")" ] || as_root apt-get update -qq
    mkdir -p "$directory"/{lists,archives}/partial
    if [ -n "$suite" ]; then
        "${debian[@]}" 'Label: Debian' | awk -v suite="$suite" 'NR == 1 { print $1, suite }'
    else
        "${debian[@]}" | sort --unique
    fi | sed 's|.*|deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] & main|' >"$directory/sources.list"
    : >"$directory/status"
    apt_options=(
        -o APT::Architecture="$arch" -o APT::Architectures="$arch" -o APT::Sandbox::User="$(id -un)"
        -o Dir::Etc::SourceList="$directory/sources.list" -o Dir::Etc::SourceParts=- -o Acquire::Languages=none
        -o Dir::State="$directory" -o Dir::State::status="$directory/status" -o Dir::Cache="$directory"
        -o Dir::Cache::pkgcache=packages.bin -o Acquire::GzipIndexes=false
    )
    private_apt get update -qq --error-on=any
}

# private_apt get|cache ARGUMENT...
private_apt() {
    "apt-$1" "${apt_options[@]}" "${@:2}"
}

# unpack ROOT DEB...: extracts the packages into ROOT with a merged /usr, and makes absolute library links relative.
unpack() {
    local root=$1 deb link
    mkdir -p "$root"/usr/{bin,sbin,lib}
    (cd "$root" && ln -sf usr/bin usr/sbin usr/lib .)
    for deb in "${@:2}"; do dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink --no-same-owner -C "$root"; done
    find "$root/usr/lib" -maxdepth 2 -type l -lname '/lib/*' | while read -r link; do
        ln -sf --relative "$root$(readlink "$link")" "$link"
    done
}

# once DIRECTORY FUNCTION ARGUMENT...: fills DIRECTORY by `FUNCTION NEW_DIRECTORY SCRATCH ARGUMENT...`, unless the same
# call has filled it before. A lock and a rename keep concurrent callers from seeing a half-filled directory.
once() {
    local directory=$1 recipe="${*:2}"
    mkdir -p "${directory%/*}"
    (
        flock 9
        [ "$(cat "$directory/.installed" 2>/dev/null)" = "$recipe" ] && exit
        echo "installing ${directory#"$WEFT_TOOLS"/}" >&2
        rm -rf "$directory".{new,scratch}
        mkdir "$directory".{new,scratch}
        "$2" "$directory.new" "$directory.scratch" "${@:3}"
        echo "$recipe" >"$directory.new/.installed"
        rm -rf "$directory" "$directory.scratch"
        mv "$directory.new" "$directory"
    ) 9>"$directory.lock"
}

# fill_root ROOT SCRATCH ARCH PACKAGE...: unpacks the packages and their dependencies, without maintainer scripts.
fill_root() {
    start_apt "$2" "$3"
    private_apt get install -qq --yes --download-only --no-install-recommends "${@:4}"
    unpack "$1" "$2"/archives/*.deb
}
