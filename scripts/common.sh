# shellcheck shell=bash
# What the scripts share: the list of Debian and Ubuntu packages, and the way to build.
# It leaves the caller at the top of the source tree.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Where other versions of libraries are kept for the tests.
versions=${XDG_CACHE_HOME:-$HOME/.cache}/heapjam

# An entry is NAME[|NAME...][:COMMAND][?]. Names differ between releases, so the first that exists
# is installed. A COMMAND on the PATH will do in its place, and "?" marks one that may be left out.
packages_for() {
    case $1 in
    build)
        echo cmake:cmake make:make gcc:gcc libc6-dev 'pkgconf|pkg-config:pkg-config' \
            libunwind-dev libdw-dev libelf-dev libglib2.0-dev libjansson-dev zlib1g-dev \
            liblzma-dev libncurses-dev libiberty-dev
        ;;
    test)
        echo g++:g++ clang:clang 'libclang-rt-dev|libclang-common-14-dev' libcmocka-dev \
            python3-pytest binutils:objcopy patch:patch strace:strace tmux:tmux libc6-dbg \
            debuginfod:debuginfod dwz:dwz man-db:man groff-base:groff util-linux:setpriv mount:mount \
            musl-tools:musl-gcc xz-utils:xz
        # Tools that a host may run under.
        echo gdb:gdb valgrind:valgrind heaptrack:heaptrack
        # Allocators.
        echo libjemalloc-dev 'libtcmalloc-minimal4t64|libtcmalloc-minimal4' libtbbmalloc2 \
            'libmimalloc3|libmimalloc2.0|libmimalloc-dev' \
            'libgoogle-perftools4t64|libgoogle-perftools4'
        # To link one into a host, in several ways.
        echo libgoogle-perftools-dev lld:ld.lld mold:mold
        # Real hosts, and readers of our formats. Ubuntu's Chromium is a snap, not a package.
        echo ruby:ruby nodejs:node default-jdk-headless:javac rustc:rustc fd-find:fdfind \
            redis-server:redis-server golang-go:go 'promtool|prometheus:promtool' \
            'chromium:chromium?'
        ;;
    lint)
        echo git:git g++:g++ 'clang-format-14|clang-format' 'clang-tidy-14|clang-tidy' \
            shellcheck:shellcheck flake8 mypy
        ;;
    bench)
        echo 'libtcmalloc-minimal4t64|libtcmalloc-minimal4'
        echo python3 libjemalloc2 valgrind:valgrind ruby:ruby fd-find:fdfind \
            redis-server:redis-server 'heaptrack:heaptrack?' 'linux-perf|linux-tools-generic:perf?'
        ;;
    package)
        echo git:git dpkg-dev file:file libunwind8
        ;;
    roots)
        echo mmdebstrap:mmdebstrap debian-archive-keyring
        ;;
    aarch64)
        echo gcc-aarch64-linux-gnu g++-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user-static \
            python3-pytest util-linux:unshare mount:mount
        ;;
    esac
}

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

entry_names() {
    local names=${1%%[:?]*}
    echo "${names//|/ }"
}

entry_is_met() {
    local entry=${1%\?} name
    if [[ $entry == *:* ]] && command -v "${entry#*:}" >/dev/null; then
        return 0
    fi
    for name in $(entry_names "$entry"); do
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

# Installs what is missing of the named groups, and needs no privilege when nothing is.
install_packages() {
    local group entry name entries missing=() wanted=()
    if ! command -v apt-get >/dev/null; then
        say "This is not Debian or Ubuntu: install what docs/install.md lists yourself"
        return 0
    fi
    for group in "$@"; do
        read -r -a entries <<<"$(packages_for "$group" | tr '\n' ' ')"
        for entry in "${entries[@]}"; do
            entry_is_met "$entry" || missing+=("$entry")
        done
    done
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
        "${options[@]}" "$@" "$suite" "$root"
    echo "$suite $packages" >"$root/.packages"
}

# build DIRECTORY [CMAKE-OPTION...]
build() {
    local directory=$1
    shift
    say "Building in $directory"
    cmake -S . -B "$directory" --log-level=WARNING "$@"
    cmake --build "$directory" --parallel "$(nproc)"
}
