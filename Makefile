# `make demo`, `make test`, `make conformance` and `make bench` each do their own set-up.
# ARGS goes to the program that a target runs, as in `make demo ARGS=book.txt`.

PYTHON ?= python3
# A Python that has real PyTorch. By default, one is installed under build/.
TORCH_PYTHON ?= build/pytorch/bin/python

BIN := .venv/bin
PACKAGES := g++ cmake ninja-build libxbyak-dev libhwy-dev libfmt-dev libeigen3-dev libgtest-dev \
            libdlpack-dev libgloo-dev libhiredis-dev libsodium-dev opencl-c-headers pkgconf python3-dev \
            python3-venv
PACKAGES += $(if $(filter aarch64,$(shell uname -m)),libvixl-dev)
# The extension and the C++ tests share this folder, and so their objects.
BUILD := build/cpython

ifneq ($(shell command -v ccache),)
export CMAKE_CXX_COMPILER_LAUNCHER ?= ccache
# Relative paths let the build folders share their objects.
export CCACHE_BASEDIR ?= $(CURDIR)
# Otherwise each Python would call the compiler by a name of its own.
export CXX
endif
export CMAKE_GENERATOR ?= Ninja
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)

INSTALL := scripts/build.sh $(PYTHON) .venv $(BUILD)
PYTORCH := $(if $(filter file,$(origin TORCH_PYTHON)),build/pytorch/ready)

.NOTPARALLEL:
.PHONY: build demo generate fashion-mnist test gpu-test xla-test gpu-bundle conformance bench lint sanitize arm arm-packages pypy wheels wheel-test packages clean

build:
	@$(INSTALL)

demo: packages build
	$(BIN)/python examples/train_gpt.py $(ARGS)

generate: packages
	@$(INSTALL) examples
	$(BIN)/python examples/generate.py $(ARGS)

fashion-mnist: packages build
	@scripts/install-packages.sh dataset-fashion-mnist
	$(BIN)/python examples/train_fashion_mnist.py $(ARGS)

test: packages
	@scripts/install-packages.sh chromium iproute2 qemu-user
	@CPP_TESTS=ON $(INSTALL) test
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error
	$(BIN)/python -m pytest -q $(ARGS)

# Needs no GPU: PoCL runs OpenCL on the CPU.
gpu-test: packages
	@scripts/install-packages.sh pocl-opencl-icd ocl-icd-libopencl1 redis-server clang
	@CPP_TESTS=ON $(INSTALL) test
	@scripts/install-gpu-headers.sh $(BIN)/python
	RUSHLIGHT_TEST_DEVICE=$${RUSHLIGHT_TEST_DEVICE:-opencl} $(BUILD)/tests/cpp/io_test --gtest_filter='OnDevice.*'
	$(BIN)/python -m pytest -q -rs tests/gpu $(ARGS)

# Runs on jaxlib's CPU client.
xla-test: packages
	@scripts/install-packages.sh redis-server
	@CPP_TESTS=ON $(INSTALL) test,xla
	$(BIN)/python -m pytest -q -rs tests/xla $(ARGS)

# What scripts/on-gpu.sh needs beside the checkout, on a machine with no compiler or network.
gpu-bundle: packages build
	scripts/bundle.sh $(BIN)/python build/gpu-bundle

conformance: packages $(PYTORCH)
	@$(INSTALL) test,examples
	$(BIN)/python conformance/operators.py --torch-python $(TORCH_PYTHON)
	$(BIN)/python conformance/op_db.py --torch-python $(TORCH_PYTHON)
	$(BIN)/python conformance/layers.py --torch-python $(TORCH_PYTHON)
	$(TORCH_PYTHON) tests/python/operators/mathematics.py --check
	$(BIN)/python conformance/files.py --torch-python $(TORCH_PYTHON)
	$(BIN)/python conformance/programs.py --torch-python $(TORCH_PYTHON)
	$(BIN)/python conformance/transforms.py --torch-python $(TORCH_PYTHON)
	RUSHLIGHT_EVERY_OPERATOR=1 $(BIN)/python -m pytest -q tests/python/operators/test_operator_batching.py
	for program in collectives training; do $(TORCH_PYTHON) -m torch.distributed.run --standalone \
	  --nproc-per-node 3 tests/python/distributed/programs/$$program.py || exit; done
	$(BIN)/python conformance/workloads.py --torch-python $(TORCH_PYTHON)
	$(BIN)/python conformance/libraries.py --torch-python $(TORCH_PYTHON)
	$(BIN)/python conformance/backend.py --torch-python $(TORCH_PYTHON)
	$(BIN)/python conformance/installed.py $(BUILD)

bench: packages build $(PYTORCH)
	$(BIN)/python bench/compare.py --torch-python $(TORCH_PYTHON) $(ARGS)

lint:
	@scripts/install-packages.sh $(PACKAGES) clang-format git
	@$(INSTALL) lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	git ls-files -z '*.cpp' '*.h' | xargs -0 clang-format --dry-run --Werror
	scripts/clang-tidy.sh

sanitize: packages
	cmake -S . -B build/sanitize -DRUSHLIGHT_SANITIZE=ON -DRUSHLIGHT_TESTS=ON -DRUSHLIGHT_EXAMPLES=ON \
	      -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG="-O1 -g1"
	cmake --build build/sanitize
	ctest --test-dir build/sanitize --parallel $(CMAKE_BUILD_PARALLEL_LEVEL) --output-on-failure --no-tests=error

arm: arm-packages
	scripts/test-arm.sh

arm-packages:
	@scripts/install-packages.sh cmake ninja-build pkgconf g++-aarch64-linux-gnu qemu-user
	@scripts/unpack-arm-libraries.sh build/arm-libraries

pypy:
	@scripts/install-packages.sh $(PACKAGES) ccache iproute2 pypy3 pypy3-dev pypy3-venv
	@scripts/build.sh pypy3 build/pypy-venv build/pypy
	build/pypy-venv/bin/python -m pip install --quiet --only-binary numpy numpy pytest pytest-xdist
	build/pypy-venv/bin/python -m pytest -q -rsx --numprocesses $(CMAKE_BUILD_PARALLEL_LEVEL) --dist worksteal $(ARGS)

# An sdist, and wheels for CPython and PyPy, in dist/.
wheels:
	@scripts/install-packages.sh $(PACKAGES) ccache pypy3 pypy3-dev pypy3-venv
	scripts/build-wheels.sh $(PYTHON) pypy3

wheel-test: wheels
	@scripts/install-packages.sh git
	tests/packaging/install_each.sh $(PYTHON) pypy3

packages:
	@scripts/install-packages.sh $(PACKAGES)

build/pytorch/ready: scripts/install-pytorch.sh
	scripts/install-pytorch.sh $(PYTHON) build/pytorch

clean:
	rm -rf build dist .venv
