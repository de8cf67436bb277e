# Each target makes the virtual environment and the build that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
TIER := $(BIN)/python -c 'import sipblas; print(sipblas.show_config("dicts")["tier"])'
TIERS := $(BIN)/python -c 'import sipblas; print(*sipblas.show_config("dicts")["tiers"])'
PARALLEL = $(MAKE) $(if $(filter -j%,$(MAKEFLAGS)),,--jobs=$$(nproc)) --output-sync --no-print-directory
OLDEST_PYTHON ?= python3.10
# Builds a copy of the project in build/$1 with the compiler $2, so that no test can import the
# usual build by mistake. It starts with the generated files in $3.
BUILD_COPY = export SIPBLAS_TIER=$$($(TIER)) && mkdir -p build/$1 && \
	git ls-files | xargs cp -pur --parents -t build/$1 $3 && \
	cd build/$1 && export PYTHONPATH=$$PWD && CC=$2 CXX=$2 python setup.py --quiet build_ext --inplace
# These test the device's double, which no build of the package changes.
PACKAGE_ONLY := --deselect tests/api/acl/test_double.py::test_the_double_punishes
# These would mostly check other projects' code, or how a process starts and loads its libraries.
NOT_SANITIZED := $(addprefix --ignore-glob=tests/api/,opm/test_models.py opm/test_mpi.py \
	linalg/test_sionna.py trunk/test_torch_*.py trunk/test_haiku*.py trunk/test_distributed.py \
	test_run.py machine/test_config.py machine/test_processes.py acl/test_process.py)
# One in this many of each test's cases runs under the sanitizers and with the oldest libraries,
# and on an emulated tier. Each commit, and each tier or build $2, draws another sample.
SAMPLE ?= 1
EMULATED_SAMPLE ?= $(SAMPLE)
SEED ?= $(shell git rev-parse --short=10 HEAD)
ONE_IN = $(if $(filter-out 1,$1),--sample=$1 --sample-seed=$(SEED)-$2)
PLOTS := $(patsubst %,build/%.png,uplink beams radar fm)
CPU_neon := cortex-a72
CPU_neon_fcma := max,pauth=off,sve=off
CPU_sve256 := max,pauth=off,sve256=on,sme=off
CPU_sve512 := max,pauth=off,sve512=on,sme=off
CPU_sme := max,pauth=off,sve512=on,sme512=on,sme_fa64=off
# What reaches a matrix engine. The other kernels are those of the tier below it.
ON_ENGINE := $(addprefix tests/kernels/,gemm opm trunk test_overflow.py)
TESTS_sme := $(ON_ENGINE) $(addprefix tests/kernels/,products blas test_every_operator.py)
export PYTHONPATH := $(CURDIR)
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test test-tiers test-amx-model test-serial test-sanitized test-oldest test-arm test-npu
.PHONY: test-headers test-programs programs arm-kernels examples docs wheel bench lint build peers environment clean

demo: build
	$(BIN)/python examples/demo.py

test: build $(VENV)/test.group
	$(BIN)/python -m pytest $(ARGS)

# The kernels' tests, whole, on the tiers of this CPU that `make test` does not use.
test-tiers: build $(VENV)/test.group
	+$(PARALLEL) $$($(TIERS) | sed -E "s/\b$$($(TIER))\b//; s/\S+/test-tier-&/g")

# The AMX engine on any CPU, with its tile instructions in plain C++.
test-amx-model: build $(VENV)/test.group
	$(BIN)/python -m pytest -p no:cacheprovider --amx-model $(or $(ARGS),$(ON_ENGINE))

# The thread tests, on a build by a compiler that has no OpenMP.
test-serial: build $(VENV)/test.group
	$(call BUILD_COPY,serial,tools/without-openmp,build/cython) && \
	python -m sipblas | grep 'serial build' && \
	python -m pytest tests/api/machine tests/api/test_examples.py tests/kernels/test_every_operator.py

# CPython leaks at exit by design, so leaks are left to tests/api/call/test_memory.py.
test-sanitized: build $(VENV)/test.group
	$(call BUILD_COPY,sanitized,tools/with-sanitizers,build/cython) && \
	LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=2:quarantine_size_mb=32 \
	python -m pytest --capture=sys $(NOT_SANITIZED) \
		$(PACKAGE_ONLY) $(call ONE_IN,$(SAMPLE),sanitized) $(ARGS)

# The oldest Python and libraries that the package declares, and the other compiler. That build
# runs with the oldest NumPy 2, and then with NumPy 1.
test-oldest: build
	$(MAKE) VENV=build/oldest-venv PYTHON=$(OLDEST_PYTHON) build/oldest-venv/oldest.group
	$(MAKE) VENV=build/numpy1-venv PYTHON=$(OLDEST_PYTHON) build/numpy1-venv/numpy1.group
	PATH=$(abspath build/oldest-venv/bin):$$PATH && \
	$(call BUILD_COPY,oldest,tools/with-clang) && \
	python -m pytest $(PACKAGE_ONLY) $(call ONE_IN,$(SAMPLE),oldest) $(ARGS) && \
	PATH=$(abspath build/numpy1-venv/bin):$$PATH && \
	python -m pytest tests/api/test_old_numpy.py && \
	python -m pytest $(PACKAGE_ONLY) $(call ONE_IN,$(SAMPLE),numpy1) $(ARGS)

# `sipblas run` on the real commands of Boltz and ColabFold, offline.
test-programs: programs $(VENV)/test.group
	$(BIN)/python -m pytest tools/programs

test-arm: build $(VENV)/test.group arm-kernels
	$(BIN)/python -m pytest tools/test_tier_choice.py tools/test_lazy_save.py
	+$(PARALLEL) $(addprefix test-tier-,sme sve512 sve256 neon_fcma neon)

# Huawei's wheel has the runtime's real headers. It is unpacked, and never installed.
test-headers: build $(VENV)/test.group
	$(INSTALL) --upgrade --no-deps --no-compile --target build/torch-npu torch-npu==2.13.0
	$(BIN)/python -m pytest tools/test_vendor_header.py

# On a machine with an Ascend NPU, after both set_env.sh. `make test` runs these on a test double.
test-npu: build $(VENV)/test.group
	$(BIN)/python examples/ascend.py
	$(BIN)/python -m pytest $(addprefix tests/api/acl/,operators.py signals.py tensors.py) $(ARGS)
	$(BIN)/python -m benchmarks.npu

# Natively if this CPU has the tier, else on an emulated one, where the references are quickest
# without OpenBLAS's SVE kernels. A path in ARGS replaces tests/kernels.
test-tier-%:
	if $(TIERS) | grep -qw $*; then python=$(BIN)/python sample=; \
	else python="env OPENBLAS_CORETYPE=ARMV8 tools/arm-python $(CPU_$*)"; \
		sample="$(call ONE_IN,$(EMULATED_SAMPLE),$*)"; fi; \
	SIPBLAS_TIER=$* $$python -m pytest -p no:cacheprovider $$sample \
		-o 'testpaths=$(or $(TESTS_$*),tests/kernels)' $(ARGS)

arm-kernels:
	tools/arm-python cortex-a72 -c pass
	$(BIN)/python tools/arm_kernels.py

examples: build peers $(PLOTS)
	$(BIN)/python examples/sionna_link.py
	$(BIN)/python examples/boltz_module.py
	$(BIN)/python examples/boltz_trunk.py
	$(BIN)/python examples/alphafold_block.py
	mpiexec -n 3 $(BIN)/python examples/mpi_layer.py

build/%.png: examples/%.py | build $(VENV)/docs.group
	$(BIN)/python $< $@

docs: build $(PLOTS) $(VENV)/docs.group $(VENV)/test.group
	$(BIN)/python -m pytest --doctest-glob='*.md' docs
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs

wheel: $(VENV)/package.group $(VENV)/lint.group
	tools/check-wheel

# Each program is installed with its own pins, and then the wheel beside it.
programs: wheel
	for name in boltz colabfold; do venv=build/$$name-venv && \
		PIP_COMPILE=0 $(MAKE) VENV=$$venv $$venv/$$name.group && \
		$$venv/bin/python -I -m pip uninstall --quiet --yes sipblas && \
		$$venv/bin/python -I -m pip freeze >$$venv/before.txt && \
		$$venv/bin/python -I -m pip install --quiet dist/*.whl || exit; \
	done

# OpenBLAS chooses its own kernels. glibc keeps the pages that are freed, or a model's own code would
# spend most of a large layer in page faults.
FAIR = env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=68719476736

bench: build peers $(VENV)/compiled-peers.group $(if $(ARGS),,programs)
	$(FAIR) $(BIN)/python -m benchmarks $(or $(ARGS),--save build/bench.md)

lint: build $(VENV)/lint.group
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml \
		--allowlist tools/stubtest-allowed.txt \
		$$(git ls-files '*.pyi' | sed 's/\.pyi$$//; s:/:.:g')
	$(BIN)/cython-lint $$(git ls-files '*.pyx' '*.pxd')
	$(BIN)/clang-format --dry-run --Werror $$(git ls-files '*.h' '*.cpp')

build: $(VENV)/build.group
	$(BIN)/python setup.py --quiet build_ext --inplace

peers: $(VENV)/peers.group $(VENV)/models.group

environment: peers $(patsubst %,$(VENV)/%.group,build test lint docs package)

clean:
	rm -rf $(VENV) build dist *.egg-info
	find sipblas -name '*.so' -delete

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'

# One stamp for each dependency group of pyproject.toml.
$(VENV)/%.group: pyproject.toml | $(BIN)/python
	$(INSTALL) --group $* $(if $(filter models,$*),--no-deps)
	touch $@
