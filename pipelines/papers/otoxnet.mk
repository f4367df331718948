# OtoXNet: otoscope videos -> composites -> grouped folds -> a decision for each video.

METHOD ?= focus
INPUTS ?= one-composite keyframe all-frames
# quick has neither augmentation nor balancing to leave out.
ABLATIONS ?= $(if $(QUICK),,no-augmentation no-balancing \
    $(addsuffix -no-augmentation,$(filter one-composite keyframe,$(INPUTS))))

MAIN = two-composites
RUNS = $(MAIN) $(INPUTS) $(ABLATIONS)
PLAIN = $(filter %no-augmentation,$(ABLATIONS))
UNBALANCED = $(filter no-balancing,$(ABLATIONS))
SECTIONS = inputs.json $(if $(PLAIN),augmentation.json) $(if $(UNBALANCED),balancing.json)
LOST = unlabelled.jsonl stitched.failed.jsonl

input = $(or $(filter $(1:%-no-augmentation=%),one-composite keyframe all-frames),$(MAIN))
data = $(call input,$(1)).jsonl
recipe = $(if $(QUICK),quick --set folds=8,otoxnet)
task = --label $(call quoted,$(LABEL)) $(call option,--positive,$(POSITIVE))
variation = \
    $(if $(filter $(1),$(PLAIN)),--set 'augment={}' --set repeats=1 \
        --set 'views.rotations_deg=[]' --set 'views.scales=[]') \
    $(if $(filter $(1),$(UNBALANCED)),--set oversample=false --set class_weights=none)
# Every other run takes its folds from the main one, so that the tests are paired.
splits = $(if $(filter-out $(MAIN),$(1)),$(MAIN))

include common.mk

ifneq ($(filter-out one-composite keyframe all-frames,$(INPUTS)),)
$(error INPUTS takes one-composite, keyframe and all-frames; got $(INPUTS))
endif
ifneq ($(filter-out $(PLAIN) $(UNBALANCED),$(ABLATIONS)),)
$(error ABLATIONS takes no-balancing, no-augmentation and INPUT-no-augmentation; got $(ABLATIONS))
endif

scores.jsonl: inputs.jsonl inputs.failed.jsonl $(call settings,METHOD) | checked
	@$(EACH) -- oto-score --method $(METHOD)

stitched.jsonl: scores.jsonl
	@$(EACH) -- oto-stitch --bins 0.8,0.5 -o composites

stitched-whole.jsonl: inputs.jsonl stitched.jsonl
	@$(EACH) --within stitched.jsonl -- oto-stitch -o composites

sharpest.jsonl: scores.jsonl stitched.jsonl
	@$(EACH) --within stitched.jsonl -- oto-frames --best 1 -o frames

two-composites.jsonl: stitched.jsonl cases.jsonl
all-frames.jsonl: stitched-whole.jsonl cases.jsonl
keyframe.jsonl: $(if $(KEYFRAMES),own-keyframes,sharpest).jsonl cases.jsonl stitched.jsonl \
    $(call settings,KEYFRAMES)
two-composites.jsonl all-frames.jsonl keyframe.jsonl:
	@$(STEP) label $(word 1,$^) cases.jsonl --within stitched.jsonl $(SAVE)

one-composite.jsonl: two-composites.jsonl
	@grep -F '"bin":[0.8,' $< $(SAVE)

inputs.json: $(call predictions,$(MAIN) $(INPUTS)) one-composite.jsonl unlabelled.jsonl \
    $(call settings,INPUTS SECTIONS)
	roc-compare $(MAIN) $(INPUTS) --show-folds $(SUBGROUPS) $(LEFT_OUT) \
	    $(call heading,What stands for a video) --max-pictures 8 \
	    --pictures 'Composites of the sharpest frames=one-composite.jsonl' \
	    $(if $(filter all-frames,$(INPUTS)),--pictures 'Composites of all frames=all-frames.jsonl') \
	    $(SAVE)

# Each input without augmentation is tested against the same input with it.
AUGMENTED = $(foreach run,$(PLAIN),$(filter $(call input,$(run)),$(RUNS)) $(run))
augmentation.json: $(call predictions,$(AUGMENTED)) unlabelled.jsonl $(call settings,AUGMENTED)
	roc-compare $(AUGMENTED) $(LEFT_OUT) --title 'With and without augmentation' \
	    $(foreach run,$(PLAIN),$(foreach with,$(filter $(call input,$(run)),$(RUNS)), \
	        --compare $(with),$(run))) $(SAVE)

balancing.json: $(call predictions,$(MAIN) no-balancing) unlabelled.jsonl
	roc-compare $(MAIN) no-balancing $(LEFT_OUT) --title 'With and without class balancing' $(SAVE)
