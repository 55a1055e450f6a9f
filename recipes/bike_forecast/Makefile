# A nightly forecast: prepare tomorrow's rows, with lags and windows from the rows so far.
# Run it from this folder, or set the paths. HISTORY is the file that grows each day. TRAIN is the copy that the
# model was trained on: the state is fitted again only if that or the recipe changes.
PREPCLI ?= prepcli
RECIPE ?= recipe.yaml
TRAIN ?= ../../sample_data/rentals.csv
HISTORY ?= ../../sample_data/rentals.csv
NEW ?= ../../sample_data/rentals_tomorrow.csv
OUT ?= out

STATE := $(OUT)/fitted/state.json

# A stale history stops Make, so last night's features stay.
$(OUT)/features.parquet: $(STATE) $(NEW) $(HISTORY)
	$(PREPCLI) apply $(STATE) $(NEW) --history $(HISTORY) --quiet -o $@

$(STATE): $(RECIPE) $(TRAIN)
	$(PREPCLI) fit $(RECIPE) $(TRAIN) --quiet -o $(@D)
