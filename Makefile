PYTHON ?= python3.11
BIN := .venv/bin
INSTALLED := .venv/.installed
BENCHMARKS := detector_loop paper_cnn patch_features mil_svm mil_folds mil_accuracy mil_libraries audit video explanations pointing serving folder export \
	simulations shuffled_labels unfamiliar scheduler overhead width memory busy_machine

.PHONY: install demo test test-cluster lint bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@# The reference for Grad-CAM would bring a second OpenCV over the first.
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps grad-cam ttach
	touch $@

demo: $(INSTALLED)
	$(BIN)/gbray demo

test: $(INSTALLED)
	$(BIN)/pytest --ignore=tests/cluster

# As root. The namespaces have no route out, and every process in them ends with the tests. K=words chooses tests.
# The shell reaps killed machines' orphans, without which a machine never finishes powering off.
test-cluster: $(INSTALLED)
	unshare --net --mount --pid --fork --mount-proc --kill-child bash -c '"$$@" & wait $$!' init \
		$(BIN)/pytest tests/cluster --durations=15 -k '$(K)'

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every benchmark in the list runs, and any that misses its target fails the whole.
bench: $(INSTALLED)
	@missed=; for name in $(BENCHMARKS); do \
		echo "== $$name"; $(BIN)/python -m benchmarks.$$name --short || missed="$$missed $$name"; \
	done; test -z "$$missed" || { echo "Missed:$$missed"; exit 1; }
