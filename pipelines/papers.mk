# The four papers. Each runs as a make of its own inside OUT, which `otoptic-make` prepares.

PAPERS := otoxnet otitis-ct keratitis keratitis-multilabel
.PHONY: $(PAPERS)

otoxnet: ## DATA=videos LABELS=table: otoscope video, docs/papers/otoxnet.md
otitis-ct: ## DATA=scans LABELS=table: temporal-bone CT, docs/papers/otitis-ct.md
keratitis: ## DATA=photos LABELS=table TRAIN_ON=site: docs/papers/keratitis.md
keratitis-multilabel: ## DATA=photos LABELS=table: docs/papers/keratitis-multilabel.md

$(PAPERS): $(INSTALLED)
	+@python -m otoptic_pipelines $@
