#!/bin/sh
# Builds Horovod with Gloo, for the PyTorch of an environment: `build_horovod.sh PYTHON TARGET`. Needs g++ and make.
set -eu
python=$1 target=$2 work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$python" -m pip install --quiet --target tools 'cmake<4'
export PATH="$work/tools/cmake/data/bin:$PATH"
"$python" -m pip download --quiet --no-deps --no-build-isolation horovod==0.28.1
tar -xzf horovod-0.28.1.tar.gz --strip-components 1
# PyTorch 2.1 needs C++17, and the tests need neither speed nor symbols.
sed -i 's/CMAKE_CXX_STANDARD 14/CMAKE_CXX_STANDARD 17/' CMakeLists.txt horovod/torch/CMakeLists.txt
sed -i '1i set(CMAKE_CXX_FLAGS_RELWITHDEBINFO "-O0 -w -include cstdint")' CMakeLists.txt
HOROVOD_WITH_GLOO=1 HOROVOD_WITH_PYTORCH=1 HOROVOD_WITHOUT_MPI=1 HOROVOD_WITHOUT_TENSORFLOW=1 HOROVOD_WITHOUT_MXNET=1 \
  MAKEFLAGS=-j2 "$python" -m pip install --quiet --no-deps --no-build-isolation --upgrade --target "$target" .
