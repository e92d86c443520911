# shellcheck shell=bash
# Debian packages that cannot be installed on this machine: another CPU's, another release's, or kernels. They are
# unpacked into the tools directory, by an apt that has lists of its own. Source scripts/common.sh first.

# What weft links or loads, on any CPU.
# shellcheck disable=SC2034 # for those who source this
library_packages=(
    libbpf-dev libc6-dev libcurl4-openssl-dev libdw-dev libelf-dev libiberty-dev libjansson-dev liblzma-dev
    libmicrohttpd-dev libprotobuf-c-dev libxxhash-dev zlib1g-dev
)

# start_apt DIRECTORY ARCH [SUITE]: makes `private_apt` see the archive that this machine's apt uses, with nothing installed.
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

# unpack ROOT DEB...: with /usr merged, and with links that stay inside ROOT.
unpack() {
    local root=$1 deb link
    mkdir -p "$root"/usr/{bin,sbin,lib}
    (cd "$root" && ln -sf usr/bin usr/sbin usr/lib .)
    for deb in "${@:2}"; do dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink --no-same-owner -C "$root"; done
    find "$root/usr/lib" -maxdepth 2 -type l -lname '/lib/*' | while read -r link; do
        ln -sf --relative "$root$(readlink "$link")" "$link"
    done
}

# once DIRECTORY COMMAND...: unless this command has filled the directory already, runs it with a new directory and a scratch
# directory before its arguments. Others who want the same directory wait, and never see half of it.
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

# fill_root ROOT SCRATCH ARCH PACKAGE...: the packages and all that they need. None of their scripts is run.
fill_root() {
    start_apt "$2" "$3"
    private_apt get install -qq --yes --download-only --no-install-recommends "${@:4}"
    unpack "$1" "$2"/archives/*.deb
}
