# A nightly job that scores a day's orders. To try it: make sample refit promote && make tonight
#
#   make refit     Fit a candidate state, train its model, and show how it differs from the live one.
#   make promote   Make that candidate live. Nothing else changes the live state or model.
#   make tonight   Check the delivery, then write its features and predictions. `crontab` runs this.
PREPCLI ?= prepcli
PYTHON ?= python3
RECIPE ?= recipe.yaml
TRAIN ?= data/train.csv
NEW ?= data/tonight.csv
# Every file that the recipe joins.
TABLES ?= data/shops.csv
OUT ?= out
# For both `check` and `apply`. To run a past night again: make FLAGS='--now 2025-03-09T04:30'
FLAGS ?=

NEXT := $(OUT)/candidate
WORK := $(OUT)/unfinished
# The link is read once, so a promotion during the night cannot mix two releases.
LIVE := $(realpath $(OUT)/live)
BOTH = $(LIVE) $(NEW) --quiet --format parquet --max-bad 1% $(FLAGS)

.PHONY: tonight refit promote sample
.DELETE_ON_ERROR:
.NOTPARALLEL:

# It runs even if no file has changed: a delivery that never came must be an error.
# Any failure stops Make before the last line, so last night's files stay in `latest`.
# `expect` limits the new channels and shops, so those columns are not tested for drift.
tonight: $(NEW) $(TABLES)
	$(if $(LIVE),,$(error nothing is live yet: run `make refit`, then `make promote`))
	$(PREPCLI) check $(BOTH) --on-bad-value missing --fail-on drift --ignore channel --ignore shop
	rm -rf $(WORK) && mkdir -p $(WORK) $(OUT)/latest
	$(PREPCLI) apply $(BOTH) --rejects $(WORK)/rejects.csv -o $(WORK)/features.parquet
	$(PYTHON) model.py predict $(LIVE)/model.pickle $(WORK)/features.parquet $(WORK)/predictions.csv
	mv $(WORK)/* $(OUT)/latest/

$(NEXT)/state.json: $(RECIPE) $(TRAIN) $(TABLES)
	rm -rf $(NEXT)
	$(PREPCLI) fit $(RECIPE) $(TRAIN) --quiet --format parquet -o $(NEXT)

$(NEXT)/model.pickle: $(NEXT)/state.json model.py
	rm -f $(NEXT)/compared
	$(PYTHON) model.py train $(NEXT)/train.parquet $(NEXT)/test.parquet $@

# Status 1 from `diff` means a new layout. That is no failure here, as the candidate has its own model.
refit: $(NEXT)/model.pickle
	$(if $(LIVE),$(PREPCLI) diff $(LIVE) $(NEXT) || test $$? = 1)
	touch $(NEXT)/compared

# It builds nothing, so what goes live is what `refit` showed. A release lies beside the candidate, where the
# state's relative paths still lead to the side tables. To go back: ln -sfn release-... out/live
promote:
	@test -f $(NEXT)/compared || { echo 'there is no finished candidate: run `make refit`' >&2; exit 1; }
	name=release-$$(date +%Y%m%d-%H%M%S)-$$$$ && mv $(NEXT) $(OUT)/$$name && ln -sfn $$name $(OUT)/live

sample:
	$(PYTHON) sample.py
