# Multi-label keratitis: heads, losses and thresholds; sex and age; subgroups; saliency.

COMMA := ,
SPACE := $(subst ,, )
# make splits words at spaces, so those in a label's name stand as ~ in the names of files.
EACH_LABEL = $(subst $(COMMA), ,$(subst $(SPACE),~,$(LABEL)))
label = $(call quoted,$(subst ~,$(SPACE),$(1)))

VARIANTS ?= $(if $(QUICK),quick,v2-cost v2 v1-cost v1)
SINGLES ?= $(EACH_LABEL)
TRAITS ?= $(if $(SEX),sex) $(if $(AGE),age)
# For labels other than the paper's, as in COSTS=cataract=0.2,glaucoma=0.8.
COSTS ?=

MAIN = $(firstword $(VARIANTS))
RUNS = $(VARIANTS) $(SINGLES:%=only-%) $(TRAITS)
LISTED = $(if $(INFECTED_ONLY),infected.jsonl,cases.jsonl)
LOST = unlabelled.jsonl inputs.failed.jsonl
# The single-label models join the others only if every label has one.
ALL_SINGLES = $(if $(filter-out $(SINGLES),$(EACH_LABEL)),,single-task)
APART = $(if $(ALL_SINGLES),,$(SINGLES:%=only-%.json))
SECTIONS = variants.json $(APART) $(TRAITS:%=%.json)

COLUMN.sex = $(or $(SEX),sex)
COLUMN.age = $(or $(AGE),age)
data = $(LISTED)
recipe = $(if $(QUICK),quick --set folds=10 --set threshold=0.5,multilabel-$(if \
    $(filter only-%,$(1)),single,$(1)))
trait = --label $(call quoted,$(COLUMN.$(1))) --where $(call quoted,$(COLUMN.$(1))!=) \
    $(if $(filter age,$(1)),--bands 18$(COMMA)40$(COMMA)65)
task = $(if $(INFECTED_ONLY),--where infected=yes) \
    $(if $(filter $(1),$(TRAITS)),$(call trait,$(1)), \
        --label $(if $(filter only-%,$(1)),$(call label,$(1:only-%=%)),$(call quoted,$(LABEL))))
variation = $(if $(filter %-cost,$(1)),$(call option,--set,$(if $(COSTS),costs={$(COSTS)})))
splits = $(if $(filter-out $(MAIN) $(TRAITS),$(1)),$(MAIN))

include common.mk

infected.jsonl: cases.jsonl $(call settings,LABEL)
	@$(STEP) infected $< $(call quoted,$(LABEL)) $(SAVE)

single-task.csv: $(call predictions,$(SINGLES:%=only-%))
	@$(STEP) joined $(foreach each,$(SINGLES),$(call label,$(each))=only-$(each)) $(SAVE)

# The variants whose thresholds are also chosen for each label, by Youden's index.
ADAPTIVE = $(addsuffix -youden.csv,$(or $(filter %-cost,$(VARIANTS)),$(MAIN)))
$(ADAPTIVE): %-youden.csv: %/predictions.csv
	@$(STEP) undecided $* $(SAVE)

# For each label: the surest case with it and without it, and the worst mistake of each kind.
SALIENCY = $(EACH_LABEL:%=saliency-%.jsonl)
$(SALIENCY): saliency-%.jsonl: $(MAIN)/predictions.csv
	@$(STEP) examples $(MAIN) --count 1 --label $(call label,$*) > examples-$*.csv
	gradcam $(MAIN) examples-$*.csv --class $(call label,$*) --method saliency -o saliency $(SAVE)

MODELS = $(VARIANTS) $(ADAPTIVE) $(ALL_SINGLES:=.csv)
MODELS_NOTE = A name that ends in -youden is that model with a threshold chosen for each label. \
    $(if $(ALL_SINGLES),single-task is a model for each label$(COMMA) taken together.)
variants.json: $(call predictions,$(VARIANTS)) $(filter %.csv,$(MODELS)) $(SALIENCY) $(LOST) \
    $(call settings,MODELS SUBGROUPS SECTIONS)
	roc-compare $(MODELS) --show-folds $(SUBGROUPS) --over-folds $(LEFT_OUT) \
	    $(call heading,Heads$(COMMA) losses and thresholds) --note '$(strip $(MODELS_NOTE))' \
	    $(foreach each,$(EACH_LABEL),--pictures 'Saliency for '$(call label,$(each))=saliency-$(each).jsonl) \
	    $(SAVE)

$(APART): only-%.json: only-%/predictions.csv $(LOST)
	roc-compare only-$* $(LEFT_OUT) --title 'A model for '$(call label,$*)' alone' $(SAVE)

$(TRAITS:%=%.json): %.json: %/predictions.csv $(LOST)
	roc-compare $* $(LEFT_OUT) --title 'Predicting $* from the photograph' $(SAVE)
