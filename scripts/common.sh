# shellcheck shell=bash
# What the scripts share: installing packages, and the way to build.
# It leaves the caller at the top of the source tree.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Where other versions of libraries are kept for the tests.
versions=${XDG_CACHE_HOME:-$HOME/.cache}/heapjam

say() {
    printf '\n== %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        die "this needs root, and there is no sudo: $*"
    fi
}

apt_get() {
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -q -y -o DPkg::Lock::Timeout=300 "$@"
}

# Prints the Debian entry and the Fedora name of each package in these groups of packages.txt,
# unless its command is on the PATH.
packages_to_check() {
    local groups debian fedora proof group
    while read -r groups debian fedora proof; do
        [[ $groups == [a-z]* ]] || continue
        [[ $proof == command:* ]] && command -v "${proof#*:}" >/dev/null && continue
        for group in "$@"; do
            if [[ ,$groups, == *",$group,"* ]]; then
                echo "$debian $fedora"
                break
            fi
        done
    done <scripts/packages.txt
}

entry_names() {
    local names=${1%\?}
    echo "${names//|/ }"
}

entry_is_installed() {
    local name
    for name in $(entry_names "$1"); do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed* ]] && return 0
    done
    return 1
}

# Prints the first of the entry's names that this release has.
entry_candidate() {
    local name
    for name in $(entry_names "$1"); do
        if [[ $(LC_ALL=C apt-cache policy "$name") == *"Candidate: "[0-9]* ]]; then
            echo "$name"
            return 0
        fi
    done
    return 1
}

# Without apt nothing is installed, and the caller goes on: CMake says whether it can build.
name_fedora_packages() {
    local name missing=()
    while read -r _ name; do
        [[ $name == - ]] || rpm --quiet --query --whatprovides "$name" 2>/dev/null ||
            missing+=("$name")
    done < <(packages_to_check "$@")
    ((${#missing[@]})) || return 0
    say "There is no apt-get, so install what is missing yourself"
    echo "On Fedora, or RHEL with EPEL and CRB (untested; see docs/install.md):" >&2
    echo "sudo dnf install ${missing[*]}" >&2
}

# Installs what is missing of the named groups, and needs no privilege when nothing is.
install_packages() {
    local entry name missing=() wanted=()
    if ! command -v apt-get >/dev/null; then
        name_fedora_packages "$@"
        return 0
    fi
    while read -r entry _; do
        entry_is_installed "$entry" || missing+=("$entry")
    done < <(packages_to_check "$@")
    ((${#missing[@]})) || return 0

    say "Installing what is missing"
    apt_get update
    for entry in "${missing[@]}"; do
        if name=$(entry_candidate "$entry"); then
            wanted+=("$name")
        elif [[ $entry == *\? ]]; then
            echo "This release has no $(entry_names "$entry"); tests that need it are skipped." >&2
        else
            die "this release has none of these packages: $(entry_names "$entry")"
        fi
    done
    if ((${#wanted[@]})); then
        apt_get install --no-install-recommends "${wanted[@]}"
        # CMake remembers what it did not find, such as a C++ compiler, and would leave tests out.
        rm -f "${BUILD_DIR:-build}/CMakeCache.txt"
    fi
}

# unpack_debian FOLDER SUITE ARCHITECTURE PACKAGE[,PACKAGE...] [MMDEBSTRAP-OPTION...]
# Unpacks packages, and all that they depend on, in a folder under $versions, unless they are there.
unpack_debian() {
    local root=$versions/$1 suite=$2 architecture=$3 packages=$4 line options=()
    shift 4
    [[ -f $root/.packages && $(<"$root/.packages") == "$suite $packages" ]] && return
    install_packages roots
    say "Unpacking Debian $suite for $architecture in $root"
    rm -rf "$root"
    mkdir -p "$versions"
    # This system's own settings, such as its proxy.
    while read -r line; do
        options+=("--aptopt=$line")
    done < <(apt-config dump --no-empty Acquire::http Acquire::https Acquire::Check-Date \
        Acquire::Check-Valid-Until)
    mmdebstrap --quiet --mode=chrootless --variant=extract --architectures="$architecture" \
        --include="$packages" --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
        "${options[@]}" "$@" "$suite" "$root" || die "Debian $suite could not be unpacked"
    echo "$suite $packages" >"$root/.packages"
}

# The same, for a release that is signed with keys that an older system lacks.
unpack_newer_debian() {
    unpack_debian keyring trixie "$(dpkg --print-architecture)" debian-archive-keyring
    unpack_debian "$@" --keyring="$versions/keyring/usr/share/keyrings/debian-archive-keyring.pgp"
}

# debian_source PACKAGE: unpacks its source in $versions/sources/PACKAGE, from this system's
# release. The system's own lists are left alone.
debian_source() {
    local folder=$versions/sources options
    [[ -d $folder/$1 ]] && return
    install_packages sources
    say "Unpacking the source of $1 in $folder"
    mkdir -p "$folder/lists/partial"
    # shellcheck disable=SC2016
    apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
        "Codename: $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" "Identifier: Packages" |
        sort -u >"$folder/sources.list"
    options=(-qq -o "Dir::Etc::SourceList=$folder/sources.list" -o Dir::Etc::SourceParts=/dev/null
        -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder" -o APT::Sandbox::User=root)
    (cd "$folder" && apt-get "${options[@]}" update && apt-get "${options[@]}" source "$1" &&
        mv "$1"-*/ "$1") >&2 || die "the source of $1 could not be unpacked"
}

# Debian has no allocator for musl, so this makes two in $versions/musl.
build_musl_allocators() {
    local lib=$versions/musl
    [[ -f $lib/libmimalloc.so.2 ]] && return
    install_packages musl
    debian_source mimalloc
    mkdir -p "$lib"
    # Only its profiler would call that function of glibc's.
    musl-gcc -shared -o "$lib/libjemalloc.so.2" -Wl,-u,mallctl,--defsym=_dl_find_object=mallctl \
        "$(gcc -print-file-name=libjemalloc_pic.a)"
    musl-gcc -shared -o "$lib/libmimalloc.so.2" -O2 -fPIC -fvisibility=hidden -fno-builtin-malloc \
        -ftls-model=initial-exec -DNDEBUG -DMI_MALLOC_OVERRIDE -DMI_SHARED_LIB \
        -DMI_SHARED_LIB_EXPORT -I "$versions/sources/mimalloc/include" \
        "$versions/sources/mimalloc/src/static.c"
}

# Installs the cross compiler and qemu-user, and unpacks aarch64's libraries in $QEMU_LD_PREFIX.
install_aarch64() {
    local link packages=(libc6-dev libstdc++-12-dev libunwind-dev libdw-dev libelf-dev libglib2.0-dev
        libjansson-dev zlib1g-dev liblzma-dev libncurses-dev libiberty-dev libcmocka-dev
        libjemalloc-dev libtcmalloc-minimal4 libc6-dbg musl-dev)
    export QEMU_LD_PREFIX=$versions/aarch64
    install_packages aarch64
    unpack_debian aarch64 bookworm arm64 "$(IFS=, && echo "${packages[*]}")"
    # The linker would follow an absolute link out of that folder.
    find "$QEMU_LD_PREFIX/usr/lib" -name '*.so' -lname '/*' | while read -r link; do
        ln --symbolic --force --relative "$QEMU_LD_PREFIX$(readlink "$link")" "$link"
    done
}

# build DIRECTORY [CMAKE-OPTION...]
build() {
    local directory=$1
    shift
    say "Building in $directory"
    cmake -S . -B "$directory" --log-level=WARNING "$@"
    cmake --build "$directory" --parallel "$(nproc)"
}
