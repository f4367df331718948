# Chronic otitis media: CT scans -> a region for each ear -> two tasks -> heatmaps.

NORMAL ?= normal
CHOLESTEATOMA ?= cholesteatoma
OPACIFIED ?=
NETWORK = $(if $(QUICK),quick,com-3d)
BASELINES ?= $(if $(QUICK),,quick com-3d-shallow com-3d-deep com-3d-kernel5 com-2d)
# Options for ct-roi.
ROI ?=

# Task 1 is normal against pathological; task 2, among opacified ears, cholesteatoma or not.
CLASSES1 = --merge $(call quoted,normal=$(NORMAL)) --merge 'pathological=*'
CLASSES2 = --where $(call quoted,$(LABEL)$(if $(OPACIFIED),=$(OPACIFIED),!=$(NORMAL))) \
    --merge $(call quoted,cholesteatoma=$(CHOLESTEATOMA)) --merge 'other=*'
POSITIVE1 = pathological
POSITIVE2 = cholesteatoma
TITLE1 = Task 1: normal or pathological
TITLE2 = Task 2: cholesteatoma among opacified ears

MAIN = task1/$(NETWORK)
NETWORKS = $(NETWORK) $(filter-out $(NETWORK),$(BASELINES))
RUNS = $(addprefix task1/,$(NETWORKS)) $(addprefix task2/,$(NETWORKS))
SECTIONS = task1.json task2.json
LOST = unlabelled.jsonl regions.failed.jsonl \
    $(if $(EXTERNAL),external-unlabelled.jsonl external-regions.failed.jsonl)

number = $(if $(filter task1/%,$(1)),1,2)
data = data.jsonl
recipe = $(notdir $(1))
task = --label $(call quoted,$(LABEL)) $(CLASSES$(call number,$(1))) \
    --positive $(POSITIVE$(call number,$(1)))
# quick goes first: it takes minutes, and the others may take days.
SLOW = $(filter-out %/quick,$(RUNS))

include common.mk

$(call predictions,$(SLOW)): | $(call predictions,$(filter %/quick,$(RUNS)))

regions.jsonl: inputs.jsonl inputs.failed.jsonl
external-regions.jsonl: external-inputs.jsonl external-inputs.failed.jsonl
regions.jsonl external-regions.jsonl: %regions.jsonl: %inputs.jsonl $(call settings,ROI) | checked
	@$(EACH) -- ct-roi -o ears --preview --center-on both $(ROI)

data.jsonl: regions.jsonl cases.jsonl
external.jsonl: external-regions.jsonl external-cases.jsonl
data.jsonl external.jsonl:
	@$(STEP) label $^ $(SAVE)

checked: $(if $(READERS1),.tried/readers1) $(if $(READERS2),.tried/readers2)
.tried/readers1 .tried/readers2: .tried/readers%: readers%.csv cases.jsonl .commands/task%/$(NETWORK)
	@$(STEP) truth cases.jsonl $(if $(EXTERNAL),external-cases.jsonl) \
	    --label $(call quoted,$(LABEL)) $(CLASSES$*) --positive $(POSITIVE$*) \
	    | roc-compare - $< --readers 'readers$*' > /dev/null
	@mkdir -p $(@D) && touch $@

task1/aeration.csv task2/aeration.csv: %/aeration.csv: %/$(NETWORK)/predictions.csv
	@$(STEP) aeration $(<D) $(SAVE)

# Each class's surest answers and worst mistakes, explained by the fold that did not train on them.
task1/heatmaps.jsonl task2/heatmaps.jsonl: %/heatmaps.jsonl: %/$(NETWORK)/predictions.csv
	@$(STEP) examples $(<D) --count 3 > $*/examples.csv
	@rm -rf $*/heatmaps
	gradcam $(<D) $*/examples.csv -o $*/heatmaps $(SAVE)

task1.json task2.json: task%.json: $(call predictions,$(addprefix task%/,$(NETWORKS))) \
    task%/aeration.csv task%/heatmaps.jsonl $$(if $$(READERS$$*),readers$$*.csv) \
    $(filter %unlabelled.jsonl,$(LOST)) $(call settings,NETWORKS READERS1 READERS2)
	roc-compare $(addprefix task$*/,$(NETWORKS)) aeration=task$*/aeration.csv \
	    $(if $(READERS$*),readers$*.csv --readers 'readers$*' --panel $(NETWORK)) \
	    --compare $(NETWORK),models --show-folds $(SUBGROUPS) $(LEFT_OUT) --title '$(TITLE$*)' \
	    --note 'aeration is a baseline with no training: the less air in the ear, the higher.' \
	    --pictures 'Heatmaps=task$*/heatmaps.jsonl' --max-pictures 6 $(SAVE)
