# Multi-label keratitis: heads, losses and thresholds; sex and age; subgroups; saliency.
LABEL ?= bacteria,fungi,amoeba
include common.mk

VARIANTS ?= v2-cost v2 v1-cost v1
SINGLES ?= $(subst $(COMMA), ,$(LABEL))
TRAITS ?= sex age
# For labels other than the paper's, as in COSTS=cataract=0.2,glaucoma=0.8.
COSTS ?=

COMMA := ,
MAIN = $(firstword $(VARIANTS))
PHOTOS = data --labels labels.csv --where "$${LABEL%%,*}!="
FROM_MAIN = --splits $(MAIN)

$(MAIN)/predictions.csv: FROM_MAIN =
$(call predictions,$(filter-out $(MAIN),$(VARIANTS))): $(MAIN)/predictions.csv

$(call predictions,$(VARIANTS)): %/predictions.csv: data.files labels.csv \
    $(TRAIN_SETTINGS) $(call settings,COSTS MAIN)
	$(TRAIN_CNN) multilabel-$* $(PHOTOS) --label "$$LABEL" $(FROM_MAIN) \
	    $(if $(and $(COSTS),$(filter %-cost,$*)),--set "costs={$$COSTS}") > /dev/null

$(call predictions,$(SINGLES:%=only-%)): only-%/predictions.csv: $(MAIN)/predictions.csv \
    $(TRAIN_SETTINGS)
	$(TRAIN_CNN) multilabel-single $(PHOTOS) --label $* $(FROM_MAIN) > /dev/null

$(call predictions,$(TRAITS)): %/predictions.csv: data.files labels.csv $(TRAIN_SETTINGS)
	$(TRAIN_CNN) multilabel-$* $(PHOTOS) --where '$*!=' > /dev/null

examples.csv: $(MAIN)/predictions.csv
	head -n 25 $< $(SAVE)

saliency.jsonl: examples.csv
	gradcam $(MAIN) $< --method saliency -o saliency $(SAVE)

variants.json: $(call predictions,$(VARIANTS)) $(call settings,VARIANTS)
	roc-compare $(VARIANTS) --title 'Heads and losses, at a threshold of 0.5' $(SAVE)

thresholds.json: $(MAIN)/predictions.csv saliency.jsonl
	roc-compare $(MAIN) --threshold youden --validation $(MAIN)/validation.csv \
	    --by sex --by age:18,40,65 --pictures Saliency=saliency.jsonl \
	    --title '$(MAIN) with Youden thresholds, by sex and age' $(SAVE)

$(SINGLES:%=only-%.json): only-%.json: only-%/predictions.csv
	roc-compare only-$* --title 'A model for $* alone' $(SAVE)

$(TRAITS:%=%.json): %.json: %/predictions.csv
	roc-compare $* --title 'Predicting $* from the photograph' $(SAVE)

SECTIONS = variants.json thresholds.json $(SINGLES:%=only-%.json) $(TRAITS:%=%.json)
report.html: $(SECTIONS) $(call settings,SECTIONS NOTE)
	roc-compare $(SECTIONS) --title 'Multi-label keratitis' $(REPORT)
