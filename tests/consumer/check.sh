#!/usr/bin/env bash
# check.sh archive|subfolder|git BUILD_DIR [CMAKE_ARGUMENT...]: uses fusekit as another project would, outside the checkout.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
way=$1 build_dir=$2
shift 2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp -r "$here/project" .

if [[ $way != archive ]]; then
  from=("-DFUSEKIT_FROM_FOLDER=$here/../..")
  if [[ $way == git ]]; then
    git init --quiet --initial-branch=main origin
    cp -r "$here"/../../{CMakeLists.txt,cmake,ops,scripts} origin
    git -C origin add .
    git -C origin -c user.name=test -c user.email=test@example.invalid commit --quiet --message sources
    from=("-DFUSEKIT_FROM_GIT=file://$scratch/origin" -DFUSEKIT_GIT_TAG=main)
  fi
  # Only configured: building the library a second time would double the time of a test run.
  for package in CLI11 fmt GTest nlohmann_json spdlog; do set -- "$@" "-DCMAKE_DISABLE_FIND_PACKAGE_$package=ON"; done
  cmake -S project -B build --no-warn-unused-cli "${from[@]}" "$@"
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
  ldd prefix/bin/fusekit | grep "libfusekit_driver.so => $scratch/prefix/"
  prefix/bin/fusekit run prefix/share/fusekit/configs/quick.json --filter k_update --check-only --device cpu --out out
fi

# The tutorial's steps, on a GPU if there is one. CUDACXX is set where the build has CUDA.
if [[ -e $build_dir/fusekit && -n ${CUDACXX:-} ]]; then
  export PATH=$scratch/prefix/bin:$PATH CMAKE_PREFIX_PATH=$scratch/prefix
  cp -r "$here/../../examples/plugin" softplus
  cd softplus
  (($(cat ./* | wc -l) < 100))
  git init --quiet --initial-branch=main
  git add .
  git -c user.name=test -c user.email=test@example.invalid commit --quiet --message example
  cmake -B build -DCMAKE_BUILD_TYPE=Release "$@"
  cmake --build build
  fusekit run softplus.json --plugin build/libsoftplus.so
  mv results before

  sed -i 's/ + log1pf(.*);/;/' softplus.cu
  cmake --build build
  fusekit run softplus.json --plugin build/libsoftplus.so || echo "run $?" >statuses
  fusekit diff before results || echo "diff $?" >>statuses
  XDG_CACHE_HOME=$scratch/cache fusekit compare HEAD build softplus.json --plugin libsoftplus.so --set size=1000 ||
    echo "compare $?" >>statuses
  diff statuses - <<<$'run 1\ndiff 1\ncompare 1'
fi
