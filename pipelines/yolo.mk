# Train the CT paper's landmark detector on a set that `ct-roi --export-yolo DIR` wrote:
#
#   make yolo YOLO_SET=DIR    then    ct-roi scan/ --weights DIR/run/weights/best.pt
#
# A .yaml model starts from random weights; the path of a .pt file fine-tunes that checkpoint.

YOLO_SET ?= yolo-set
YOLO_MODEL ?= yolov5s.yaml
YOLO_OPTIONS ?= epochs=100 imgsz=512

.PHONY: yolo install-yolo

install-yolo: $(INSTALLED) ## Install PyTorch and ultralytics, a download of several GB
	$(PYTHON) -m venv $(TORCH_VENV)
	$(TORCH_PIP) --editable '.[yolo]'

# The variables stop ultralytics from reporting usage, installing packages and unpickling. Plots
# and its mixed-precision check would download files, as would a missing Arial.ttf.
yolo: ## Train a YOLO ear locator on YOLO_SET, which ct-roi --export-yolo wrote
	@test -x "$(TORCH_BIN)/yolo" || { echo "needs the yolo extra: make install-yolo" >&2; exit 1; }
	set="$$(cd "$(YOLO_SET)" && pwd)"; \
	mkdir -p "$$set/config/Ultralytics" && touch "$$set/config/Ultralytics/Arial.ttf"; \
	YOLO_OFFLINE=1 YOLO_AUTOINSTALL=0 ULTRALYTICS_SAFE_LOAD=1 YOLO_CONFIG_DIR="$$set/config" \
	"$(TORCH_BIN)/yolo" detect train data="$$set/data.yaml" project="$$set" name=run \
		model="$(YOLO_MODEL)" pretrained=$(if $(filter %.pt,$(YOLO_MODEL)),True,False) \
		plots=False amp=False seed=0 degrees=10 scale=0.2 $(YOLO_OPTIONS)
