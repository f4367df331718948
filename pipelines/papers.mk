# The four papers. Each runs as a make of its own inside OUT, where `stage` has given the user's
# files plain names, because make cannot handle a path with a space in it.

PAPERS := otoxnet otitis-ct keratitis keratitis-multilabel
.PHONY: $(PAPERS)

otoxnet: ## DATA=videos LABELS=table: otoscope video, docs/papers/otoxnet.md
otitis-ct: ## DATA=scans LABELS=table: temporal-bone CT, docs/papers/otitis-ct.md
keratitis: ## DATA=photos LABELS=table TRAIN_ON=site: docs/papers/keratitis.md
keratitis-multilabel: ## DATA=photos LABELS=table: docs/papers/keratitis-multilabel.md

$(PAPERS): export OUT ?= results/$@
$(PAPERS): $(INSTALLED)
	@pipelines/stage
	@$(MAKE) --no-print-directory -C "$$OUT" -I "$$PWD/pipelines/papers" -f "$$PWD/pipelines/papers/$@.mk"
	@echo "Report: $$OUT/report.html"
