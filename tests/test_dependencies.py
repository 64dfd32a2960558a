"""What CMake and the scripts say on a system that lacks packages, or is not Debian."""
import re
import shutil
from pathlib import Path

from building import tool
from harness import SOURCE, program, run


def listed(column):
    """The first name in a column, for each package of the group "build"."""
    rows = re.findall(r"^build .*", (SOURCE / "scripts/packages.txt").read_text(), re.MULTILINE)
    return [row.split()[column].split("|")[0] for row in rows]


def configure(*options, **env):
    return run([program("cmake"), "-S", SOURCE, "-B", "build", "-DHEAPJAM_TESTS=OFF", *options],
               env=env)


def copy_modules():
    """A folder of this system's pkg-config modules, for PKG_CONFIG_LIBDIR."""
    folder = Path("modules").resolve()
    folder.mkdir()
    for path in tool("pkg-config", "--variable=pc_path", "pkg-config").strip().split(":"):
        for module in Path(path).glob("*.pc"):
            shutil.copy(module, folder)
    return folder


def test_the_manual_has_the_same_packages():
    page = (SOURCE / "docs/install.md").read_text().replace("\\\n", "")
    assert re.search(r"apt-get install (cmake.*)", page)[1].split() == listed(1)
    assert re.search(r"dnf install (cmake.*)", page)[1].split() == listed(2)


def test_cmake_names_all_that_is_missing_or_old_and_goes_on_once_it_is_there():
    modules = copy_modules()
    (modules / "jansson.pc").unlink()
    glib = modules / "glib-2.0.pc"
    glib.write_text(re.sub(r"(?m)^Version:.*", "Version: 2.56.4", glib.read_text()))
    result = configure("-DCMAKE_IGNORE_PATH=/usr/include/libiberty;/usr/include",
                       PKG_CONFIG_LIBDIR=modules, PKG_CONFIG_PATH="")
    assert result.status == 1
    assert re.findall(r"^ +(.* on Debian, .*|sudo .*)", result.stderr, re.MULTILINE) == [
        "glib-2.0 2.68 or later (found 2.56.4): libglib2.0-dev on Debian, glib2-devel on Fedora",
        "jansson 2.11 or later: libjansson-dev on Debian, jansson-devel on Fedora",
        "libiberty: libiberty-dev on Debian, binutils-devel on Fedora",
        "sudo apt-get install libglib2.0-dev libjansson-dev libiberty-dev",
        "sudo dnf install glib2-devel jansson-devel binutils-devel"]
    result = configure("-UCMAKE_IGNORE_PATH")
    assert result.status == 0, result.stderr


def test_cmake_names_pkg_config_and_an_old_glibc():
    Path("features.h").write_text("#define __GLIBC_PREREQ(major, minor) (minor <= 28)\n")
    result = configure("-DPKG_CONFIG_EXECUTABLE=/nowhere/pkg-config",
                       f"-DCMAKE_C_FLAGS=-I{Path.cwd()}")
    assert result.status == 1
    assert "pkg-config: pkgconf on Debian, pkgconf-pkg-config on Fedora" in result.stderr
    assert "libunwind (unchecked without pkg-config): libunwind-dev" in result.stderr
    assert re.search(r"glibc 2\.\d+ or later: libc6-dev", result.stderr)


def test_fedoras_place_for_the_demangler_will_do():
    folder = Path("include").resolve()
    folder.mkdir()
    (folder / "demangle.h").write_text("#error the header that CMake found\n")
    assert configure("-GUnix Makefiles", f"-DIBERTY_INCLUDE_DIR={folder}").status == 0
    result = run([program("make"), "-C", "build/report", "symbols/dwarf.o"])
    assert "#error the header that CMake found" in result.stderr


def test_no_sysroot_is_in_the_paths_that_are_used_at_run_time():
    sysroot = Path("sysroot").resolve()
    sysroot.symlink_to("/")
    result = configure(PKG_CONFIG_SYSROOT_DIR=f"{sysroot}/")
    assert result.status == 0, result.stderr
    commands = Path("build/compile_commands.json").read_text()
    folder = tool("pkg-config", "--variable=libdir", "libunwind").strip()
    paths = set(re.findall(r'HEAPJAM_LIBUNWIND\w*=[\\"]+([^\\"]+)', commands))
    assert str(sysroot) in commands and len(paths) == 2
    assert all(path.startswith(folder) for path in paths), paths


def test_without_apt_the_scripts_name_fedoras_packages_and_go_on():
    Path("bin").mkdir()
    for name in "dirname", "gcc":
        Path("bin", name).symlink_to(program(name))
    script = f'set -eu; source "{SOURCE}/scripts/common.sh"; install_packages build; echo on'
    result = run([program("bash"), "-c", script], env={"PATH": Path("bin").resolve()})
    assert (result.status, result.stdout) == (0, "on\n") and "untested" in result.stderr
    named = re.search(r"sudo dnf install (.*)", result.stderr)[1].split()
    assert named == [name for name in listed(2) if name != "gcc"]
