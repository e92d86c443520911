# shellcheck shell=bash
# Functions that fill the root directory of a container image from this machine's files.

# new_root DIRECTORY
new_root() {
    mkdir -p "$1"/usr/{bin,lib,lib64} "$1/etc"
    ln -s usr/lib usr/lib64 "$1"
}

# copy_with_libraries DIRECTORY FILE...: copies the libraries that the files need, each with its copyright notice.
# A file that is itself a library of this machine is copied too.
copy_with_libraries() {
    local root=$1 libraries library package
    shift
    mapfile -t libraries < <({ ldd "$@" && printf ' %s \n' "$@"; } | grep -oP '\s\K(/usr)?/lib[^ ]*' | sort -u)
    for library in "${libraries[@]}"; do install -D "$library" "$root/usr${library#/usr}"; done
    for package in $(dpkg --search "${libraries[@]/#/*}" 2>/dev/null | cut -d: -f1 | sort -u); do
        install -D -m 644 "/usr/share/doc/$package/copyright" "$root/usr/share/doc/$package/copyright"
    done
}
