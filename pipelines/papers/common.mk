# What the papers' pipelines share. They run inside OUT, beside `data` and `labels.csv`.

SHELL := bash -euo pipefail
.DEFAULT_GOAL := report.html
.DELETE_ON_ERROR:
.EXPORT_ALL_VARIABLES:
.SECONDEXPANSION:
MAKEFLAGS += --no-builtin-rules

# The column to learn, options for every train-cnn, and a remark for the top of the report.
# TRAIN.NAME adds options for the run of that name alone.
LABEL ?= label
TRAIN ?=
NOTE ?=

# Ends a command whose stdout is the target. The target appears only once it is complete.
SAVE = > "$$HERE/$@.part" && mv "$$HERE/$@.part" "$$HERE/$@"
HERE := $(CURDIR)

# Starts the training of $(@D). With --force, a run that was cut short resumes.
TRAIN_CNN = train-cnn --force -o $(@D) $(TRAIN) $(TRAIN.$(notdir $(@D)))
TRAIN_SETTINGS = $(call settings,LABEL TRAIN) .settings/TRAIN.$$(notdir $$(@D))

# Ends the roc-compare that writes the report.
REPORT = $(if $(NOTE),--note "$$NOTE") --report report.html --format json > results.json

# A target that lists $(call settings,A B) is rebuilt when the variable A or B changes.
settings = $(addprefix .settings/,$(1))
.settings/%: VALUE = $($*)
.settings/%: FORCE
	@mkdir -p $(@D); [[ -e $@ && $$(<$@) == "$$VALUE" ]] || echo "$$VALUE" > $@
.PRECIOUS: .settings/%
FORCE:

# A run is done when its predictions are there.
predictions = $(addsuffix /predictions.csv,$(1))
