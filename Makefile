# A thin wrapper over CMake. Each goal first installs what it lacks; SETUP=true leaves that to you.
BUILD ?= build
BUNDLE ?= build-gpu-bundle
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
SETUP ?= scripts/setup.sh
FUZZ_SECONDS ?= 600

ROOT := $(shell realpath -m "$(BUILD)")
PYTHON := "$(ROOT)/venv/bin/python"
PYTEST := $(PYTHON) -m pytest -n $(JOBS) --dist worksteal
export CUVET_BUILD := $(ROOT)
export PATH := $(ROOT)/toolchain/first:$(ROOT)/cuda/bin:$(PATH):/usr/local/cuda/bin:$(ROOT)/toolchain/bin
export LD_LIBRARY_PATH := $(ROOT)/cuda/lib$(if $(LD_LIBRARY_PATH),:$(LD_LIBRARY_PATH))
# CMake loses the library folder of an nvcc whose path has a space, so the linker is told of it too.
export LIBRARY_PATH := $(ROOT)/cuda/lib$(if $(LIBRARY_PATH),:$(LIBRARY_PATH))

# $(call configure,FOLDER,FLAGS) and $(call compile,FOLDER,TARGETS). cuvet refuses libraries that all can write to.
configure = umask go-w; cmake -S . -B "$(1)" -G Ninja -DCMAKE_UNITY_BUILD=ON --log-level=WARNING $(2)
compile = umask go-w; cmake --build "$(1)" -j $(JOBS) --target $(2)

.PHONY: all demo test test-clone test-packages gpu-bundle bless bench lint format fuzz fuzzers tsan install package clean
.NOTPARALLEL:

all:
	@$(SETUP) build
	@if [ ! -f "$(BUILD)/build.ninja" ] || [ -n "$(CMAKE_FLAGS)" ]; then $(call configure,$(BUILD),$(CMAKE_FLAGS)); fi
	@$(call compile,$(BUILD),all)

demo: all
	@examples/demo.sh "$(ROOT)/bin/cuvet"

test: all
	@$(SETUP) test
	@$(call compile,$(BUILD),unit_tests)
	ctest --test-dir "$(BUILD)" -j $(JOBS) --output-on-failure
	@if [ -d "$(BUILD)/toolchain" ]; then echo "The fuzz targets need the system's clang and libraries, and are skipped."; \
	  else $(MAKE) --no-print-directory fuzzers && ctest --test-dir "$(BUILD)/fuzz" -j $(JOBS) --output-on-failure -L fuzz; fi
	$(PYTEST)

test-clone: all
	@$(SETUP) test
	$(PYTEST) -m clone

gpu-bundle: all
	@$(SETUP) test
	@$(call compile,$(BUILD),cublas_exerciser)
	scripts/pack_gpu_bundle.sh "$(ROOT)" "$(BUNDLE)"

bless: all
	@$(SETUP) test
	$(PYTEST) --bless -k golden

bench: all
	@$(SETUP) bench
	@status=0; for script in $$(find bench -name 'bench_*.py' | sort); do \
	  echo "== $$script"; PYTHONPATH=tests/e2e $(PYTHON) $$script || status=1; done; exit $$status

lint: all
	@$(SETUP) lint
	@$(call compile,$(BUILD),unit_tests)
	$(PYTHON) scripts/lint.py $(FOLDERS)

format:
	@$(SETUP) lint
	$(PYTHON) scripts/lint.py --format

fuzzers:
	@$(SETUP) build test
	@$(call configure,$(BUILD)/fuzz,-DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 -DCUVET_SANITIZE=fuzz)
	@$(call compile,$(BUILD)/fuzz,fuzzers)

fuzz: fuzzers
	@set -e; for seeds in tests/fuzz/seeds/*; do name=$${seeds##*/}; mkdir -p "$(BUILD)/fuzz/corpus/$$name"; \
	  "$(BUILD)/fuzz/bin/$${name}_fuzz" -max_total_time=$(FUZZ_SECONDS) -timeout=10 -artifact_prefix="$(BUILD)/fuzz/" \
	    "$(BUILD)/fuzz/corpus/$$name" $$seeds; done

tsan:
	@$(SETUP) build test
	@$(call configure,$(BUILD)/tsan,-DCUVET_SANITIZE=thread)
	@$(call compile,$(BUILD)/tsan,concurrent_tests)
	setarch -R ctest --test-dir "$(BUILD)/tsan" --output-on-failure -L concurrent

install: all
	cmake --install "$(BUILD)" --prefix "$(PREFIX)"

package:
ifneq ($(shell command -v micromamba || command -v mamba || command -v conda),)
	scripts/package.sh "$(ROOT)"
else
	@echo "Without micromamba or conda there is no wheel, and the packages need a system as new as this one."
	@$(MAKE) --no-print-directory all
	@$(SETUP) package
	cd "$(BUILD)" && cpack
endif

test-packages: package
	@$(SETUP) test-packages
	$(PYTHON) -m pytest -m packages

clean:
	@$(call compile,$(BUILD),clean)
