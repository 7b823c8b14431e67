PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench learning

demo: .venv/installed
	$(BIN)/rlrun explain-stop configs/cartpole-ppo.yaml
	run=runs/demo/$$(date +%Y%m%d-%H%M%S) \
	  && $(BIN)/rlrun train configs/cartpole-ppo.yaml --out $$run \
	  && $(BIN)/rlrun evaluate $$run --episodes 100

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2 --dist loadfile

bench: .venv/installed .venv-peers/installed
	$(BIN)/python -m benchmarks.speed

learning: .venv/installed
	$(BIN)/python -m benchmarks.learning

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

.venv-peers/installed: benchmarks/peers/requirements.txt constraints.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q -c constraints.txt -r benchmarks/peers/requirements.txt
	touch $@
