# What the papers' pipelines share. They run inside OUT, where staging.py has listed the cases.
#
# A paper names its RUNS, the MAIN one among them, and before it includes this file defines
#   $(call recipe,RUN)    the recipe of a run,
#   $(call task,RUN)      its labels and splits,
#   $(call variation,RUN) and any options that must follow the user's own.

SHELL := bash -euo pipefail
.DEFAULT_GOAL := $(if $(CHECK),check,report)
.DELETE_ON_ERROR:
.SECONDEXPANSION:
.PHONY: report check FORCE
MAKEFLAGS += --no-builtin-rules
# Runs of quick on the same pictures compute their features once.
export OTOPTIC_FEATURES = $(CURDIR)/.kept/features

COMMA := ,
quoted = '$(subst ','\'',$(1))'
option = $(if $(2),$(1) $(call quoted,$(2)))

# Bookkeeping is not echoed, so that what make prints are commands to copy.
STEP = $(call quoted,$(PYTHON)) -m otoptic_pipelines.steps
# Starts a command that makes $@ from $<. Only new and changed cases go through it, and one that
# fails is left out and noted in a file beside $@.
EACH = $(STEP) each $< $@ --max-failed $(MAX_FAILED)
# Ends a command whose stdout is the target. The target appears only once it is complete.
SAVE = > $@.part && mv $@.part $@

# A target that lists $(call settings,A B) is rebuilt when the variable A or B changes.
settings = $(addprefix .settings/,$(1))
REMEMBER = @mkdir -p $(@D); value=$(call quoted,$(VALUE)); \
    [[ -e $@ && $$(<$@) == "$$value" ]] || printf '%s\n' "$$value" > $@
.settings/%: VALUE = $($*)
.settings/%: FORCE
	$(REMEMBER)
.PRECIOUS: .settings/%

# Training. TRAIN has options for every run, and TRAIN.NAME for the run of that name alone.
options = $(strip $(call task,$(1)) $(if $(EXCLUDE),--exclude $(EXCLUDE)) \
    $(TRAIN) $(TRAIN.$(notdir $(1))) $(call variation,$(1)))
predictions = $(addsuffix /predictions.csv,$(1))
COMMANDS = $(RUNS:%=.commands/%)
$(COMMANDS): VALUE = $(call recipe,$*) $(call options,$*) $(call splits,$*)
$(COMMANDS): .commands/%: FORCE
	$(REMEMBER)

# Before any slow step, each run's labels, options and splits are tried on the listed cases.
LISTED ?= cases.jsonl
TRIED = $(RUNS:%=.tried/%)
$(TRIED): .tried/%: $(LISTED) .commands/% $(EXCLUDE) $(if $(EXTERNAL),external-cases.jsonl)
	@echo 'Checking the labels and options of $*'
	@train-cnn $(call recipe,$*) $< $(call options,$*) \
	    $(if $(EXTERNAL),--external external=external-cases.jsonl) --dry-run \
	    || { echo 'Nothing was trained. LABEL=, POSITIVE= and TRAIN= pass options on.' >&2; exit 1; }
	@mkdir -p $(@D) && touch $@

# A run is done when its predictions are there. With --force, one that was cut short resumes.
# $(call data,RUN) is what it trains on, and $(call splits,RUN) a run whose folds it takes.
$(call predictions,$(RUNS)): %/predictions.csv: $$(call data,$$*) .commands/% $(EXCLUDE) \
    $$(call predictions,$$(call splits,$$*)) $(if $(EXTERNAL),external.jsonl) | checked
	train-cnn $(call recipe,$*) $< $(call options,$*) $(addprefix --splits ,$(call splits,$*)) \
	    $(if $(EXTERNAL),--external external=external.jsonl) --force -o $* > /dev/null

.PHONY: checked
checked: $(TRIED)

# CHECK=1 stops at the page on which to look through the cases.
check: $$(call data,$(MAIN)) | checked
	train-cnn quick $< $(call task,$(MAIN)) $(if $(EXCLUDE),--exclude $(EXCLUDE)) \
	    --check -o check > check.jsonl
	@echo $(call quoted,Open $(OUT)/check/check.html)

# Reports. LEFT_OUT counts the cases that never reached training, for the flow diagram.
LEFT_OUT = $(addprefix --left-out ,$(LOST))
# A lone section takes no title, so that the page is named after the classes.
heading = $(if $(word 2,$(SECTIONS)),--title $(call quoted,$(1)))
SUBGROUPS = $(call option,--by,$(SEX)) \
    $(if $(AGE),--by $(call quoted,$(AGE):18$(COMMA)40$(COMMA)65))

report: report.html
	@echo $(call quoted,Report: $(OUT)/report.html)

report.html: $$(SECTIONS) $(call settings,SECTIONS TITLE NOTE)
	@rm -rf figures
	roc-compare $(SECTIONS) $(call option,--title,$(TITLE)) $(call option,--note,$(NOTE)) \
	    --report $@ --export figures --format json > results.json
