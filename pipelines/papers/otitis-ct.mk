# Chronic otitis media: CT scans -> a region for each ear -> two tasks -> heatmaps.
include common.mk

NORMAL ?= normal
CHOLESTEATOMA ?= cholesteatoma
OPACIFIED ?=
BASELINES ?= com-3d-shallow com-3d-deep com-3d-kernel5 com-2d
# Options for ct-roi.
ROI ?=

# Task 1 is normal against pathological; task 2, among opacified ears, cholesteatoma or not.
TASK1 = --merge "normal=$$NORMAL" --merge 'pathological=*' --positive pathological
TASK2 = --where "$$LABEL$(if $(OPACIFIED),=$$OPACIFIED,!=$$NORMAL)" \
    --merge "cholesteatoma=$$CHOLESTEATOMA" --merge 'other=*' --positive cholesteatoma
TITLE1 = Task 1: normal or pathological
TITLE2 = Task 2: cholesteatoma among opacified ears

data.jsonl: labels.csv
external.jsonl: external.csv
data.jsonl external.jsonl: %.jsonl: %.files $(call settings,ROI)
	cd $* && ct-roi "$$(readlink "$$HERE/$(filter %.csv,$^).source")" \
	    -o "$$HERE/ears" --preview $(ROI) $(SAVE)

RUNS = $(foreach task,task1 task2,$(addprefix $(task)/,com-3d $(BASELINES)))
$(call predictions,$(RUNS)): task%/predictions.csv: data.jsonl $(if $(EXTERNAL),external.jsonl) \
    $(TRAIN_SETTINGS) $(call settings,EXTERNAL NORMAL CHOLESTEATOMA OPACIFIED)
	$(TRAIN_CNN) $(*F) data.jsonl --label "$$LABEL" $(TASK$(*D)) \
	    $(if $(EXTERNAL),--external external=external.jsonl) > /dev/null

# Each ear is explained by the fold that did not train on it.
task1/heatmaps.jsonl task2/heatmaps.jsonl: %/heatmaps.jsonl: %/com-3d/predictions.csv
	gradcam $*/com-3d $< -o $*/heatmaps $(SAVE)

task1.json task2.json: task%.json: $(call predictions,$(addprefix task%/,com-3d $(BASELINES))) \
    task%/heatmaps.jsonl $(wildcard readers?.csv) $(call settings,BASELINES READERS1 READERS2)
	roc-compare $(filter task$*/%,$(RUNS)) $(if $(READERS$*),readers$*.csv --panel com-3d) \
	    --compare com-3d,models --title '$(TITLE$*)' \
	    --pictures 'Heatmaps=task$*/heatmaps.jsonl' --max-pictures 4 $(SAVE)

report.html: task1.json task2.json $(call settings,NOTE)
	roc-compare task1.json task2.json --title 'Chronic otitis media on temporal-bone CT' $(REPORT)
