# OtoXNet: otoscope videos -> composites -> grouped folds -> a decision for each video.
include common.mk

METHOD ?= focus
INPUTS ?= one-composite keyframe all-frames
ABLATIONS ?= no-augmentation no-balancing

# With a column `start` or `end`, the labels name the clips, and each record carries its own row.
IS_TRIMMED := $(shell python -c 'from otoptic.tables import read_table; \
    print(read_table("labels.csv").find("start", "end") or "")')
CLIPS = $(if $(IS_TRIMMED),"$$HERE/labels.csv",.)
CLIP_FILES = data.files $(if $(IS_TRIMMED),labels.csv) $(call settings,IS_TRIMMED)
JOIN = $(if $(IS_TRIMMED),,--labels labels.csv)

scores.jsonl: $(CLIP_FILES) $(call settings,METHOD)
	cd data && oto-score $(CLIPS) --method $(METHOD) $(SAVE)

two-composites.jsonl: scores.jsonl
	oto-stitch --bins 0.8,0.5 -o composites < $< $(SAVE)

one-composite.jsonl: two-composites.jsonl
	grep -F '"bin":[0.8,' $< $(SAVE)

all-frames.jsonl: $(CLIP_FILES)
	cd data && oto-stitch $(CLIPS) -o "$$HERE/composites" $(SAVE)

ifdef KEYFRAMES
keyframe/predictions.csv: private JOIN = --labels labels.csv
keyframe.jsonl: keyframes.files $(call settings,KEYFRAMES)
	cd keyframes && oto-frames * -o "$$HERE/frames" $(SAVE)
else
keyframe.jsonl: scores.jsonl $(call settings,KEYFRAMES)
	oto-frames --best 1 -o frames < $< $(SAVE)
endif

OTOXNET = $(TRAIN_CNN) otoxnet $< $(JOIN) --label "$$LABEL" --where "$$LABEL!="

two-composites/predictions.csv: two-composites.jsonl labels.csv $(TRAIN_SETTINGS)
	$(OTOXNET) > /dev/null

# Every other run takes its folds from that one, so that the tests are paired.
AFTER_FIRST = two-composites/predictions.csv $(TRAIN_SETTINGS)
$(call predictions,$(INPUTS)): %/predictions.csv: %.jsonl $(AFTER_FIRST)
	$(OTOXNET) --splits two-composites > /dev/null

no-augmentation/predictions.csv: two-composites.jsonl $(AFTER_FIRST)
	$(OTOXNET) --splits two-composites --set 'augment={}' --set repeats=1 > /dev/null

no-balancing/predictions.csv: two-composites.jsonl $(AFTER_FIRST)
	$(OTOXNET) --splits two-composites --set oversample=false --set class_weights=none > /dev/null

inputs.json: $(call predictions,two-composites $(INPUTS)) one-composite.jsonl all-frames.jsonl \
    $(call settings,INPUTS)
	roc-compare two-composites $(INPUTS) --title 'What stands for a video' \
	    --pictures 'Composites of the sharpest frames=one-composite.jsonl' \
	    --pictures 'Composites of all frames=all-frames.jsonl' --max-pictures 8 $(SAVE)

ablations.json: $(call predictions,two-composites $(ABLATIONS)) $(call settings,ABLATIONS)
	roc-compare two-composites $(ABLATIONS) --title 'Augmentation and class balancing' $(SAVE)

report.html: inputs.json ablations.json $(call settings,NOTE)
	roc-compare inputs.json ablations.json --title 'Eardrum diagnosis from otoscope video' $(REPORT)
