"""predict with MobileNetV2, against the scripts that a Keras user would write."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

from harness import LARGE, row, time_call, time_process
from otoptic.images import read_image, write_image
from otoptic.inference import predict
from photo_fixtures import write_model, write_photographs

LOAD = "import sys, keras; model = keras.models.load_model(sys.argv[1] + '/model.keras')\n"
ONE = """
picture = keras.utils.img_to_array(keras.utils.load_img(sys.argv[2], target_size=(224, 224)))
print(model.predict(picture[None], verbose=0))
"""
MANY = """
data = keras.utils.image_dataset_from_directory(
    sys.argv[2], labels=None, image_size=(224, 224), shuffle=False
)
print(model.predict(data, verbose=0))
"""


def compare(job, model, given, script, target, repeats=1):
    ours = time_process(["predict", model, given], repeats)
    peer = time_process([sys.executable, "-c", LOAD + script, model, given], min(repeats, 2))
    row(job, ours, "Keras script", peer, target)


def main(folder):
    model, photos = write_model(folder / "model"), write_photographs(folder / "photos", 1000)
    compare("predict, one photograph, cold", model, photos[0], ONE, ">= 10x", repeats=5)
    compare("predict, 1,000 photographs", model, folder / "photos", MANY, ">= 2x")
    row("predict(), one photograph, warm", time_call(lambda: list(predict(model, photos[:1]))))
    if LARGE:
        write_photographs(folder / "many", 19_800)
        phone = write_image(folder / "phone.jpg", cv2.resize(read_image(photos[0]), (4000, 3000)))
        for number in range(200):
            (folder / "many" / f"phone{number}.jpg").hardlink_to(phone)
        many = time_process(["predict", model, folder / "many"], repeats=1)
        row("predict, 20,000 photographs, 200 of them 12 megapixels", many)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
