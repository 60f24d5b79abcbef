# What the scripts share. Their own messages go to standard error, which leaves standard output to the driver.
# shellcheck shell=bash

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
preset=${FUSEKIT_PRESET:-default}
build_dir=$root/build
[[ $preset == default ]] || build_dir=$root/build-$preset

say() { echo "fusekit: $*" >&2; }

die() {
  say "$@"
  exit 2
}

have() { command -v "$1" >/dev/null; }

# apt_install PACKAGE...
apt_install() {
  (($# > 0)) || return 0
  have apt-get || die "install your distribution's equivalents of these Debian packages, then try again: $*"
  ((EUID == 0)) || die "packages are missing. Run this, then try again:
  sudo sh -c 'apt-get update && apt-get install -y $*'"
  say "installing $*"
  apt-get update -qq >&2 || say "some package lists could not be refreshed; going on with the rest"
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

have_pip() { python3 -m pip --version &>/dev/null; }

# pip_install FOLDER PIP_ARGUMENT...: installs pinned versions into .deps/FOLDER, which appears only once complete.
pip_install() {
  local target=$root/.deps/$1
  shift
  have_pip || apt_install python3-pip
  say "installing $* into $target"
  rm -rf "$target.partial"
  PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check --no-compile \
    --no-warn-conflicts --constraint "$root/scripts/versions.txt" --target "$target.partial" "$@" >&2
  rm -rf "$target"
  mv "$target.partial" "$target"
}

has_kernels() { grep -q '\.cu"' "$build_dir/compile_commands.json"; }

# The LibTorch of the build.
torch_root() { sed -n 's|^FUSEKIT_TORCH_CPU_LIBRARY:[A-Z]*=\(.*\)/lib/[^/]*$|\1|p' "$build_dir/CMakeCache.txt"; }

# The folder that holds it, if it is a PyTorch.
torch_site() { torch_root | sed -n 's|/torch$||p'; }

# build TARGET: sets up, configures and builds the preset.
build() {
  "$root/scripts/setup"
  [[ -f $build_dir/build.ninja ]] || cmake -S "$root" --preset "$preset" >&2
  cmake --build "$build_dir" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$1" >&2
}

say_where_ops_run() {
  if ! has_kernels; then
    say "this build is CPU-only; the kernels need nvcc and a CUDA build of LibTorch"
  elif ! nvidia-smi --list-gpus &>/dev/null; then
    say "no GPU found, so only the CPU path runs"
  fi
}
