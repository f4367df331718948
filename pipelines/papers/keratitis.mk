# Bacterial or fungal keratitis: five networks split by site, their ensemble, and human graders.

NETWORKS ?= $(if $(QUICK),quick,mobilenetv2 densenet201 resnet152v2 vgg19 xception)
SITE ?= site
# Options for roc-compare. The paper's are --bootstrap 2000 --delong.
STATISTICS ?=

ifeq ($(SPLIT)$(TRAIN_ON),)
$(error name the site to train on, as in TRAIN_ON=Madurai, or set SPLIT='--folds 5')
endif
BY_SITE = --split-by dealt_to --train-on train $(if $(VALIDATE_ON),--validate-on validation)
LISTED = $(if $(SPLIT),cases.jsonl,sites.jsonl)

# The summary and the heatmaps are of the first network.
MAIN = $(firstword $(NETWORKS))
RUNS = $(NETWORKS)
SECTIONS = networks.json
LOST = unlabelled.jsonl inputs.failed.jsonl

data = $(LISTED)
recipe = $(or $(filter quick best tuned,$(1)),keratitis-$(1))
task = --label $(call quoted,$(LABEL)) $(call option,--positive,$(POSITIVE)) \
    $(or $(SPLIT),$(BY_SITE))

include common.mk

sites.jsonl: cases.jsonl $(call settings,SITE TRAIN_ON VALIDATE_ON)
	@$(STEP) sites $< $(call quoted,$(SITE)) $(call quoted,$(LABEL)) $(call quoted,$(TRAIN_ON)) \
	    $(call option,--validate-on,$(VALIDATE_ON)) $(SAVE)

checked: $(if $(GRADERS),.tried/graders)
.tried/graders: graders.csv cases.jsonl $(call settings,POSITIVE)
	@$(STEP) truth cases.jsonl --label $(call quoted,$(LABEL)) $(call option,--positive,$(POSITIVE)) \
	    | roc-compare - $< --readers graders > /dev/null
	@mkdir -p $(@D) && touch $@

# Only the pictures that the gallery shows are explained.
heatmaps.jsonl: $(MAIN)/predictions.csv $(call settings,MAIN)
	@$(STEP) examples $(MAIN) --count 5 > examples.csv
	@rm -rf heatmaps
	gradcam $(MAIN) examples.csv -o heatmaps --gallery gallery.png $(SAVE)

SEVERAL = $(word 2,$(NETWORKS))
ALL = $(if $(SEVERAL),networks,$(MAIN))
WITH_ENSEMBLE = --ensemble networks=models --compare networks,models
BEST_PAIR = best network and best grader
WITH_GRADERS = graders.csv --readers graders --ensemble graders=readers \
    --ensemble 'networks and graders=$(ALL),graders' \
    --ensemble '$(BEST_PAIR)=best:models,best:readers' \
    --compare $(ALL),graders --compare $(ALL),best:readers --compare best:models,best:readers \
    --compare '$(BEST_PAIR),best:models' --compare '$(BEST_PAIR),best:readers'
SITES_NOTE = The models trained at $(TRAIN_ON). \
    $(if $(VALIDATE_ON),They were validated at $(VALIDATE_ON)$(COMMA) whose other patients are \
    the single-site set.) The mixed-site set has a tenth of $(if $(VALIDATE_ON),these two \
    sites',that site's) patients, and all those of the other sites.
ANALYSIS = $(NETWORKS) $(if $(SEVERAL),$(WITH_ENSEMBLE)) $(if $(GRADERS),$(WITH_GRADERS)) \
    $(STATISTICS) $(SUBGROUPS) \
    $(if $(SPLIT),,--by $(call quoted,$(SITE)) --note $(call quoted,$(strip $(SITES_NOTE))))

networks.json: $(call predictions,$(NETWORKS)) heatmaps.jsonl $(if $(GRADERS),graders.csv) \
    $(LOST) $(call settings,ANALYSIS)
	roc-compare $(ANALYSIS) $(LEFT_OUT) \
	    --pictures 'Heatmaps of $(MAIN)=heatmaps.jsonl' --max-pictures 12 $(SAVE)
