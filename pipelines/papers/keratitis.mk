# Bacterial or fungal keratitis: five networks split by site, their ensemble, and human graders.
include common.mk

NETWORKS ?= mobilenetv2 densenet201 resnet152v2 vgg19 xception
POSITIVE ?= fungal
SITE ?= site
TRAIN_ON ?= $(error name the site to train on, as in TRAIN_ON=Madurai, or set SPLIT='--folds 5')
unexport TRAIN_ON
SPLIT ?= --split-by '$(SITE)' --train-on '$(TRAIN_ON)' $(if $(VALIDATE_ON),--validate-on '$(VALIDATE_ON)')

# The network whose best and worst predictions the gallery shows.
SHOWN = $(firstword $(NETWORKS))

WITH_GRADERS = graders.csv --ensemble graders=readers --ensemble 'networks and graders=networks,graders' \
    --ensemble 'best network and best grader=best:models,best:readers' \
    --compare networks,graders --compare best:models,best:readers \
    --compare 'best network and best grader,best:models'

$(call predictions,$(NETWORKS)): %/predictions.csv: data.files labels.csv \
    $(TRAIN_SETTINGS) $(call settings,POSITIVE SPLIT)
	$(TRAIN_CNN) keratitis-$* data --labels labels.csv --label "$$LABEL" --where "$$LABEL!=" \
	    --positive "$$POSITIVE" $(SPLIT) > /dev/null

gallery.png: $(SHOWN)/predictions.csv $(call settings,SHOWN)
	gradcam $(SHOWN) $< -o heatmaps --gallery $@ > heatmaps.jsonl

report.html: $(call predictions,$(NETWORKS)) gallery.png $(wildcard graders.csv) \
    $(call settings,NETWORKS GRADERS NOTE)
	roc-compare $(NETWORKS) --ensemble networks=models --compare networks,models \
	    $(if $(GRADERS),$(WITH_GRADERS)) --bootstrap 2000 --delong \
	    --pictures 'The best and worst predictions of $(SHOWN)=gallery.png' \
	    --title 'Bacterial or fungal keratitis' $(REPORT)
