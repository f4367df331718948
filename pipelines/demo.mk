# All four papers on phantoms, with networks small enough for two cores and no weights to fetch.

.PHONY: demo demo-clip demo-papers demo-otoxnet demo-otitis-ct demo-keratitis demo-multilabel

DEMO := demo/data
SYNTHETIC := NOTE='Synthetic data, simulated readers, and toy networks in place of those named. This page shows what the pipeline makes, and says nothing about accuracy on patients.'
TOY := --set frozen=0 --set train_batch_norm=true --set learning_rate=3e-3 --set patience=0
TOY_2D := $(TOY) --set backbone=tiny --set batch_size=16

demo: $(INSTALLED) ## Run all four papers on synthetic data
	@$(MAKE) --no-print-directory --silent demo-clip
	@echo; echo "While the four studies run, open the first composites:"
	@ls demo/clip/*.png | sed 's/^/  /'; echo
	@$(MAKE) --no-print-directory --silent -j 2 demo-papers
	@echo; echo "All of this data is synthetic. Open:"
	@ls demo/clip/*.png demo/*/report.html | sed 's/^/  /'

demo-papers: demo-otoxnet demo-otitis-ct demo-keratitis demo-multilabel

$(DEMO)/clip.mp4: $(INSTALLED)
	python -m otoptic.phantoms $(DEMO) clip

$(DEMO)/%/.written: $(INSTALLED)
	python -m otoptic.phantoms $(DEMO) $*
	touch $@

demo-clip: $(DEMO)/clip.mp4 ## Only the composites of one synthetic examination, in demo/clip
	oto-score $< --plot demo/clip/scores.png | oto-stitch -o demo/clip > /dev/null

demo-otoxnet: $(DEMO)/otoscopy/.written
	$(MAKE) otoxnet OUT=demo/otoxnet $(SYNTHETIC) \
	    DATA=$(DEMO)/otoscopy/clips LABELS=$(DEMO)/otoscopy/labels.csv \
	    ABLATIONS='no-augmentation no-balancing' \
	    TRAIN='$(TOY_2D) --set epochs=8 --set repeats=6 --set folds=3 --set step_factor=0.9'

demo-otitis-ct: $(DEMO)/ct/.written
	$(MAKE) otitis-ct OUT=demo/otitis-ct $(SYNTHETIC) \
	    DATA=$(DEMO)/ct/scans LABELS=$(DEMO)/ct/labels.csv READERS1=$(DEMO)/ct/readers.csv \
	    EXTERNAL=$(DEMO)/ct/external/scans EXTERNAL_LABELS=$(DEMO)/ct/external/labels.csv \
	    ROI='--size 32 --spacing 1,1,0.7 --mirror' \
	    BASELINES='com-3d-shallow com-3d-deep com-3d-kernel5 com-2d' \
	    TRAIN='$(TOY) --set epochs=14 --set folds=2' \
	    TRAIN.com-3d='--set filters=[4,8,8]' TRAIN.com-3d-kernel5='--set filters=[4,8,8]' \
	    TRAIN.com-3d-shallow='--set filters=[4,8]' TRAIN.com-3d-deep='--set filters=[4,8,8,8]' \
	    TRAIN.com-2d='--set backbone=tiny'

demo-keratitis: $(DEMO)/corneas/.written
	$(MAKE) keratitis OUT=demo/keratitis $(SYNTHETIC) \
	    DATA=$(DEMO)/corneas/images LABELS=$(DEMO)/corneas/labels.csv \
	    GRADERS=$(DEMO)/corneas/graders.csv TRAIN_ON=north VALIDATE_ON=south \
	    TRAIN='$(TOY_2D) --set epochs=4 --set l2=0.001' \
	    TRAIN.densenet201='--seed 1' TRAIN.resnet152v2='--seed 2' \
	    TRAIN.vgg19='--seed 3' TRAIN.xception='--seed 4'

demo-multilabel: $(DEMO)/corneas/.written
	$(MAKE) keratitis-multilabel OUT=demo/keratitis-multilabel $(SYNTHETIC) \
	    DATA=$(DEMO)/corneas/images LABELS=$(DEMO)/corneas/labels.csv \
	    TRAIN='$(TOY_2D) --set epochs=2 --set folds=3'
