"""A tiny Idefics3, the family of SmolVLM, with random weights."""

import numpy as np
import peft
import PIL.Image
import pytest
import torch
import transformers

from jurybox import Person, load_spec
from jurybox.scorer.scorer import Scorer
from jurybox.study import load_study
from tests.integration.commands import summary
from tests.lessons import plan, train
from tests.studies import image_study
from tests.tiny_models import save_tiny_vision


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    settings = {
        "learning_rate": 0.01,
        "lora_layers": 1,
        "lora_modules": [],
        "recompute": True,
        "max_steps": 60,
    }
    path = image_study(folder, save_tiny_vision(folder / "backbone"), side=32, **settings)
    return path, train(plan(path), folder / "model")


def test_ordinal_ratings_are_learnt_from_images(trained, command, tmp_path):
    path, scorer = trained
    assert len(scorer.saved.calibration("red").thresholds) == 6
    command("evaluate", scorer.saved.folder, path, "--out", tmp_path)
    figures = summary(tmp_path)["metrics"]["red"]
    assert figures["mae"] < 0.6 * figures["own_median"]["mae"]


@pytest.mark.parametrize("splicing", [("idefics3",), ()])
def test_scores_equal_the_processor_and_peft_on_full_prompts(trained, monkeypatch, splicing):
    path, scorer = trained
    monkeypatch.setattr("jurybox.language.sight._SPLICING_FAMILIES", splicing)
    monkeypatch.setattr("jurybox.scorer.calibration.Calibration.__call__", lambda _, digits, habits: digits)
    saved, cases = scorer.saved, list(load_study(load_spec(path), "train").cases.values())[:3]
    processor = transformers.AutoProcessor.from_pretrained(saved.backbone)
    plain = transformers.AutoModelForImageTextToText.from_pretrained(saved.backbone)
    plain, digits = peft.PeftModel.from_pretrained(plain, saved.folder / "adapters/criterion-0"), []
    for case in cases:
        text = scorer.prompter.whole_text("red", Person(), case.text).replace("\nCase:", "\nCase:<image>")
        images = [[PIL.Image.open(case.image.path)]]
        inputs = processor(text=[text], images=images, do_image_splitting=False, return_tensors="pt")
        digits.append(
            (plain(**inputs).logits[0, -1, scorer.prompter.digits].softmax(0) @ torch.arange(10.0)).item()
        )
    table = {"image": [str(case.image.path) for case in cases], "text": [case.text for case in cases]}
    assert [own["red"] for own in Scorer.load(saved.folder).score(table)] == pytest.approx(digits, abs=1e-4)
    assert np.ptp(digits) > 0.01
