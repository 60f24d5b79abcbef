#!/usr/bin/env bash
# check.sh archive|subfolder BUILD_DIR [CMAKE_ARGUMENT...]: uses fusekit as another project would, outside the checkout.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
way=$1 build_dir=$2
shift 2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp -r "$here/project" .

if [[ $way == subfolder ]]; then
  # Only configured: building the library a second time would double the time of a test run.
  for package in CLI11 fmt GTest nlohmann_json spdlog; do set -- "$@" "-DCMAKE_DISABLE_FIND_PACKAGE_$package=ON"; done
  cmake -S project -B build --no-warn-unused-cli -DFUSEKIT_FROM_FOLDER="$here/../.." "$@"
  exit
fi

cpack --config "$build_dir/CPackConfig.cmake" -B archive
mkdir prefix
tar -xzf archive/fusekit-*.tar.gz -C prefix --strip-components=1

cmake -S project -B build --no-warn-unused-cli -DCMAKE_PREFIX_PATH="$scratch/prefix" "$@"
cmake --build build
diff <(build/consumer) - <<<'out 4, dka 12'

if [[ -e $build_dir/fusekit ]]; then
  ldd prefix/bin/fusekit | grep "libfusekit.so => $scratch/prefix/"
  prefix/bin/fusekit run prefix/share/fusekit/configs/quick.json --filter k_update --check-only --device cpu --out out
fi
