# A nightly job: refit only if the recipe or the training data changed, check the new file, then prepare it.
# Run it from this folder, or set the four paths. See `crontab` beside this file.
PREPCLI ?= prepcli
RECIPE ?= ../customers.yaml
TRAIN ?= ../../sample_data/customers.csv
NEW ?= ../../sample_data/customers_next_month.csv
OUT ?= out

STATE := $(OUT)/fitted/state.json

# A failed check stops Make, so last night's features stay. Up to 1% of rows may go to the rejects.
# New channels appear all the time, so that column is not tested for drift.
$(OUT)/features.parquet: $(STATE) $(NEW)
	$(PREPCLI) check $(STATE) $(NEW) --quiet --fail-on drift --ignore channel --on-bad-value missing --max-bad 1%
	$(PREPCLI) apply $(STATE) $(NEW) --quiet --rejects $(OUT)/rejects.csv --max-bad 1% -o $@

# The state is saved after the tables, so it is the target for the whole fit.
$(STATE): $(RECIPE) $(TRAIN)
	$(PREPCLI) fit $(RECIPE) $(TRAIN) --quiet -o $(@D)
