# Every target does its own set-up: system packages, the virtual environment and the build.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
BUILD := build/release
JOBS := $(shell getconf _NPROCESSORS_ONLN)
CXX_FILES = $(shell git ls-files --cached --others --exclude-standard '*.c' '*.cc' '*.h' '*.cu' '*.cuh')
CTEST := ctest --output-on-failure --no-tests=error -j $(JOBS) --test-dir
export PYTHON
# With relative paths in ccache, the builds of install-check reuse this one's objects.
export CCACHE_BASEDIR := $(CURDIR)
# Python compiles only the modules that are imported, and each once: the tests start many processes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help run test lint format sanitize tsan runtime-check install-check neon simulated-models
.PHONY: fuzz pretrained scaling bench bench-startup bench-ops accuracy build test-build clean
.PHONY: cuda-check cuda-build cuda-models gpu-kit gpu-check emulator
.PHONY: old-numpy-check torch-check migration-check stand-in-check macos wheel wheel-check
.PHONY: tutorial-check architecture-check ray-check bench-checkpoints bench-distributed
.PHONY: bench-generation bench-precision bench-provider bench-serving bench-sweep bench-trees perplexity
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1\t\2/p' Makefile | expand -t 23

run: build ## rank sentences with a pretrained model, or run MODEL=file.onnx
ifdef MODEL
	@"$(BIN)/infini" run "$$MODEL" $(ARGS)
else
	@"$(BIN)/python" examples/rank_sentences.py $(ARGS)
endif

test: test-build .venv/test.installed ## run the C++ and Python tests
	$(CTEST) $(BUILD)
	"$(BIN)/pytest" -n $(JOBS) --dist loadfile

lint: test-build .venv/lint.installed ## check the format, and run ruff, mypy and clang-tidy
	@"$(BIN)/clang-format" --dry-run -Werror $(CXX_FILES)
	"$(BIN)/ruff" format --check
	"$(BIN)/ruff" check
	"$(BIN)/mypy"
	@PATH="$(BIN):$$PATH" scripts/tidy.sh $(BUILD)

format: .venv/lint.installed ## format the C++ and Python sources
	@"$(BIN)/clang-format" -i $(CXX_FILES)
	"$(BIN)/ruff" check --fix-only --quiet
	"$(BIN)/ruff" format

# $(call cpp_tests,FOLDER,CMAKE_OPTIONS)
define cpp_tests
	@scripts/system-packages.sh build test
	cmake -S . -B $(1) -G Ninja -DINFINI_BUILD_TESTING=ON $(2) >/dev/null
	cmake --build $(1)
endef
SANITIZED = -DCMAKE_BUILD_TYPE=Debug "-DCMAKE_CXX_FLAGS_DEBUG=-O0 -g1 -D_GLIBCXX_ASSERTIONS"
COMMA := ,

sanitize: ## run the C++ tests under ASan and UBSan
	$(call cpp_tests,build/sanitize,$(SANITIZED) -DINFINI_SANITIZE=address$(COMMA)undefined)
	ASAN_OPTIONS=allocator_may_return_null=1 $(CTEST) build/sanitize

tsan: ## run the C++ tests under ThreadSanitizer
	$(call cpp_tests,build/tsan,$(SANITIZED) -DINFINI_SANITIZE=thread)
	TSAN_OPTIONS="allocator_may_return_null=1 die_after_fork=0" $(CTEST) build/tsan

FUZZ_SECONDS ?= 1200
fuzz: .venv/run.installed ## feed damaged models to the engine under libFuzzer, for FUZZ_SECONDS
	@scripts/system-packages.sh build fuzz
	cmake -S . -B build/fuzz -G Ninja -DCMAKE_CXX_COMPILER=clang++-16 -DINFINI_BUILD_FUZZER=ON \
	  -DINFINI_WITH_DEFAULT=OFF -DCMAKE_BUILD_TYPE=Debug -DINFINI_SANITIZE=address$(COMMA)undefined \
	  "-DCMAKE_CXX_FLAGS_DEBUG=-O1 -g1 -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer-no-link" >/dev/null
	cmake --build build/fuzz --target reader_fuzzer
	"$(BIN)/python" tests/fuzz/seeds.py build/fuzz/corpus
	cd build/fuzz && tests/fuzz/reader_fuzzer corpus -max_total_time=$(FUZZ_SECONDS) -fork=1 \
	  -max_len=8000 -timeout=10 -malloc_limit_mb=1000000000 $(ARGS)

neon: ## cross-compile for Linux on Arm, and run the C++ tests under qemu
	@scripts/system-packages.sh neon
	$(call cpp_tests,build/neon,--toolchain cmake/aarch64-linux-gnu.cmake \
	  -DINFINI_GOOGLETEST_SOURCE_DIR=/usr/src/googletest)
	GTEST_FILTER=-*AfterFork $(CTEST) build/neon # qemu cannot start a thread after a fork.

macos: | .venv/bin/pip ## compile and link the libraries for macOS on Arm, with zig
	@scripts/system-packages.sh build
	scripts/check-macos.sh

wheel: ## write manylinux wheels for x86-64 and an sdist into dist/; Python versions in ARGS
	@scripts/system-packages.sh build
	@scripts/build-wheels.sh $(ARGS)

wheel-check: wheel ## use the wheels with no compiler, on the oldest and the newest Python
	@scripts/check-wheels.sh

RUNTIME_ALONE = -DINFINI_RT_BUILD_TESTING=ON -DINFINI_WITH_DEFAULT=OFF
# $(call runtime_tests,WITH_CPU,WITH_KUNLUN)
define runtime_tests
	cmake -S . -B build/runtime -G Ninja $(RUNTIME_ALONE) -DWITH_CPU=$(1) -DWITH_KUNLUN=$(2) >/dev/null
	cmake --build build/runtime
	$(CTEST) build/runtime
endef

runtime-check: ## build and test the runtime alone: CPU only, Kunlun only, and both
	@scripts/system-packages.sh build test
	$(call runtime_tests,ON,OFF)
	$(call runtime_tests,OFF,ON)
	$(call runtime_tests,ON,ON)

install-check: build ## install HEAD as a wheel, from git and with CMake, and use each
	@scripts/system-packages.sh test
	scripts/check-install.sh

emulator: test-build .venv/test.installed
	cmake --build $(BUILD) --target cuda_emulation

CUDA_CHECKS := tests/python/devices/cuda
cuda-check: emulator ## test the CUDA module on the emulator, at warp sizes 32 and 64
	scripts/emulated.sh 32 "$(BIN)/pytest" -n $(JOBS) --dist loadfile \
	  @$(CUDA_CHECKS)/everywhere.args $(CUDA_CHECKS)/check_simulated.py
	scripts/emulated.sh 64 "$(BIN)/pytest" -n $(JOBS) --dist loadfile --devices=nvidia \
	  -k "not lower_instruction_sets" tests/python/ops/test_records.py \
	  $(CUDA_CHECKS)/check_operators.py $(CUDA_CHECKS)/check_models.py $(CUDA_CHECKS)/check_decoding.py \
	  $(CUDA_CHECKS)/check_generation.py $(CUDA_CHECKS)/check_vision.py

PIP_NVCC := $(CURDIR)/build/pip-nvcc/nvidia/cu13/bin/nvcc
NVCC ?= $(or $(shell command -v nvcc),$(PIP_NVCC))
$(PIP_NVCC): | .venv/bin/pip
	"$(BIN)/pip" install -q --target build/pip-nvcc -r requirements/nvcc.txt

cuda-build: $(NVCC) ## compile and link the CUDA module with NVCC, which is downloaded if there is none
	@scripts/system-packages.sh build
	cmake -S . -B build/cuda -G Ninja -DWITH_NVIDIA=ON -DINFINI_WERROR=ON "-DINFINI_NVCC=$(NVCC)" >/dev/null
	cmake --build build/cuda --target infini_nvidia

cuda-models: emulator .venv/bench.installed ## run the benchmark models on the emulator, with no fallback
	"$(BIN)/python" -m bench.models.gather wide smollm2_step --folder build/cuda-models
	"$(BIN)/python" -m bench.models.export --folder build/cuda-models --exporter dynamo
	scripts/emulated.sh 32 "$(BIN)/python" -m bench.models.on_device --runs 1 build/cuda-models/*.onnx

GPU_PYTHON_VERSION ?= 3.12
gpu-kit: | .venv/bin/pip ## gather in build/gpu-kit what gpu-check needs on a host with no network
	rm -rf build/gpu-kit build/gpu-kit-cmake
	cmake -S . -B build/gpu-kit-cmake -G Ninja -DWITH_NVIDIA=OFF \
	  "-DINFINI_COPY_HEADERS_TO=$(CURDIR)/build/gpu-kit/include" >/dev/null
	"$(BIN)/pip" download -q -d build/gpu-kit --python-version $(GPU_PYTHON_VERSION) --no-deps \
	  $$(grep -hoE '^(nanobind|ml_dtypes|gguf|onnx|onnxruntime)[=>][^ ]*' requirements/run.txt requirements/test.txt)
	@du -sh build/gpu-kit

gpu-check: ## build, test and time the CUDA module on a GPU, with no network; parts in ARGS
	@scripts/check-gpu.sh $(ARGS)

old-numpy-check: test-build .venv/test.installed ## run the tests of array conversion under NumPy 1.26
	"$(BIN)/pip" install -q --target build/old-numpy --upgrade --no-deps 'numpy==1.26.*' 'ml_dtypes==0.5.*'
	PYTHONPATH=build/old-numpy "$(BIN)/pytest" tests/python/compat tests/python/api/test_api.py

torch-check: test-build .venv/lint.installed ## build and test the kernels that call PyTorch
	scripts/check-torch.sh

migration-check: .venv/bench.installed torch-check ## run real models through the compatibility layers
	INFINI_MODULE_PATH=build/torch/lib "$(BIN)/python" -m bench.models.migration

build/third-party/installed: requirements/third-party.txt | .venv/bin/pip
	rm -rf $(@D)
	"$(BIN)/pip" install -q --target $(@D) --no-deps -r $<
	@touch $@

stand-in-check: build .venv/bench.installed build/third-party/installed ## run ten programs from PyPI on Infini and on ONNX Runtime
	PYTHONPATH=build/third-party "$(BIN)/python" -m bench.models.third_party $(ARGS)

tutorial-check: build .venv/bench.installed ## run the code of docs/tutorial.md
	PATH="$(BIN):$$PATH" "$(BIN)/pytest" -s tests/python/api/check_tutorial.py

bench: build .venv/bench.installed ## time the benchmark models against ONNX Runtime and OpenVINO; options in ARGS
	@"$(BIN)/python" -m bench.models.speed $(ARGS)

bench-sweep: build .venv/test.installed ## time single ONNX operators against ONNX Runtime; options in ARGS
	@"$(BIN)/python" -m bench.sweep $(ARGS)

bench-provider: build .venv/bench.installed ## check and time models through the execution provider
	@"$(BIN)/python" -m bench.models.provider

bench-trees: build .venv/test.installed ## time tree ensembles against ONNX Runtime
	@"$(BIN)/python" -m bench.models.trees

bench-startup: build .venv/bench.installed ## measure load time and peak memory against ONNX Runtime
	@"$(BIN)/python" -m bench.models.startup $(ARGS)

bench-ops: build .venv/bench.installed ## time the operators against PyTorch; options in ARGS
	@cmake --build $(BUILD) --target infini_bench_calls >/dev/null
	@"$(BIN)/python" -m bench.ops.speed $(ARGS)
	@echo && $(BUILD)/bench/infini_bench_calls

bench-serving: build .venv/bench.installed ## time paged attention and sampling
	@"$(BIN)/python" -m bench.ops.serving

bench-generation: build .venv/bench.installed ## check and time text generation; options in ARGS
	@"$(BIN)/python" -m bench.generation $(ARGS)

bench-checkpoints: build .venv/bench.installed ## check and time GGUF files and the server against llama.cpp; options in ARGS
	@"$(BIN)/python" -m bench.checkpoints $(ARGS)

bench-distributed: build .venv/bench.installed ## check and time pretrained models on several ranks; options in ARGS
	@"$(BIN)/python" -m bench.distributed $(ARGS)

build/ray/installed: requirements/ray.txt | .venv/bin/pip
	rm -rf $(@D)
	"$(BIN)/pip" install -q --target $(@D) -r $<
	@touch $@

ray-check: build .venv/test.installed build/ray/installed ## run the examples for Ray
	PYTHONPATH="$(CURDIR)/build/ray" "$(BIN)/pytest" tests/python/distributed/check_ray.py

architecture-check: build .venv/bench.installed ## compare each language model architecture with transformers
	"$(BIN)/pytest" -n $(JOBS) tests/python/generation/check_architectures.py

perplexity: build .venv/bench.installed ## measure what int8 and int4 weights cost in perplexity; options in ARGS
	@"$(BIN)/python" -m bench.generation.perplexity $(ARGS)

accuracy: build .venv/bench.installed ## compare pretrained and exported models with ONNX Runtime
	@"$(BIN)/python" -m bench.models.accuracy

pretrained: build .venv/bench.installed ## check and time pretrained models of many kinds; options in ARGS
	@"$(BIN)/python" -m bench.models.pretrained $(ARGS)

bench-precision: build .venv/bench.installed ## check and time pretrained models at each precision; options in ARGS
	@"$(BIN)/python" -m bench.models.precision $(ARGS)

scaling: build ## measure load time and memory on huge graphs, and over many runs
	@"$(BIN)/python" -m bench.models.scaling

simulated-models: test-build .venv/bench.installed ## run ResNet-18 and MiniLM on each simulated SDK
	@"$(BIN)/python" -m bench.models.simulated

# $(call install_package,WITH_TESTS) builds in $(BUILD), and installs editable into .venv.
install_package = @mkdir -p build && echo "Building (a few minutes the first time; log in build/build.log)" && \
	{ "$(BIN)/pip" install -v --no-build-isolation --no-deps -e . --config-settings=build-dir=$(BUILD) \
	  --config-settings=cmake.define.INFINI_BUILD_TESTING=$(1) >build/build.log 2>&1 || \
	  { tail -n 60 build/build.log; exit 1; }; }

build: .venv/run.installed ## build, and install the package into .venv
	@scripts/system-packages.sh build
	$(call install_package,OFF)

test-build: .venv/run.installed
	@scripts/system-packages.sh build test
	$(call install_package,ON)

.venv/bin/pip:
	@scripts/system-packages.sh build
	$(PYTHON) -m venv .venv

.venv/%.installed: $(wildcard requirements/*.txt) | .venv/bin/pip
	"$(BIN)/pip" install -q --no-compile -r requirements/$*.txt
	@touch $@

clean: ## remove the builds, the exported models and the virtual environment
	rm -rf build .venv
