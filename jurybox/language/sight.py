"""Images as tokens, so that a vision model takes the same prompts and shared prefixes as any other.

An image's positions get ids past any vocabulary, made from its contents. Prompts stay lists of numbers.
"""

from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import cachetools
import torch

from jurybox.errors import InputError
from jurybox.images import Image

_MOST_PIXELS_A_SIDE = 768
_PLACE_BITS = 16
_FIRST_ID = 1 << 60
_FEATURE_BYTES = 2 << 30
# Families that only put an image's features where its tokens are. Others run full prompts.
_SPLICING_FAMILIES = ("idefics3", "smolvlm")


class Pictures:
    def __init__(self, processor: Any) -> None:
        self._processor, self._images = processor, dict[int, Image]()
        if not (hasattr(processor, "image_processor") and getattr(processor, "chat_template", None)):
            raise InputError(
                "The cases have images, so train.backbone must be a vision model with a chat template."
            )
        parts = [{"type": "text", "text": "\0"}, {"type": "image"}, {"type": "text", "text": "\0"}]
        self._marker = processor.apply_chat_template([{"role": "user", "content": parts}]).split("\0")[1]
        self.image_token = processor.tokenizer.convert_tokens_to_ids(str(processor.image_token))
        self.tokens = lru_cache(100_000)(self._tokens)

    def inputs(self, number: int) -> dict[str, Any]:
        """What the processor makes of an image alone."""
        picture = self._images[number].as_picture(_MOST_PIXELS_A_SIDE)
        # Cut into tiles, one image would take a thousand tokens.
        whole = (
            {"do_image_splitting": False}
            if hasattr(self._processor.image_processor, "do_image_splitting")
            else {}
        )
        return dict(
            self._processor(
                text=[self._marker],
                images=[[picture]],
                add_special_tokens=False,
                return_tensors="pt",
                **whole,
            )
        )

    def _tokens(self, image: Image) -> list[int]:
        number = (_FIRST_ID >> _PLACE_BITS) + int(image.digest[:11], 16)
        self._images[number] = image
        ids = self.inputs(number)["input_ids"][0]
        is_image = ids == self.image_token
        return torch.where(is_image, (number << _PLACE_BITS) + is_image.cumsum(0) - 1, ids).tolist()


class Seeing:
    """A vision model with as much of a text model's face as `jurybox.language.prefix` uses."""

    def __init__(self, model: Any, pictures: Pictures) -> None:
        self._model, self._pictures = model, pictures
        self.device, self.dtype, self.get_output_embeddings = (
            model.device,
            model.dtype,
            model.get_output_embeddings,
        )
        splices = model.config.model_type in _SPLICING_FAMILIES
        self.config = model.config.get_text_config() if splices else model.config
        self.base_model = self._spliced if splices else self._whole
        self._features = cachetools.cached(cachetools.LRUCache(_FEATURE_BYTES, lambda own: own.nbytes))(
            self._encode
        )

    def _spliced(self, input_ids: torch.Tensor, **options: Any) -> Any:
        is_image = input_ids >= _FIRST_ID
        embedded = self._model.get_input_embeddings()(input_ids.masked_fill(is_image, 0))
        if is_image.any():
            places = (divmod(own, 1 << _PLACE_BITS) for own in input_ids[is_image].tolist())
            embedded[is_image] = torch.stack([self._features(number)[place] for number, place in places])
        return self._model.base_model.text_model(inputs_embeds=embedded, **options)

    @torch.no_grad()
    def _encode(self, number: int) -> torch.Tensor:
        """The vision tower is not trained, so an image is encoded once."""
        inputs = self._on_device(self._pictures.inputs(number))
        output = self._model.base_model.get_image_features(
            inputs["pixel_values"], inputs["pixel_attention_mask"], return_dict=True
        )
        return output.pooler_output[0].flatten(0, -2).to(self.dtype)

    def _whole(self, input_ids: torch.Tensor, **options: Any) -> Any:
        states = []
        for row in input_ids.split(1):
            is_image = row >= _FIRST_ID
            inputs = self._pictures.inputs(int(row[is_image][0]) >> _PLACE_BITS) if is_image.any() else {}
            inputs |= {name: is_image.long() for name in inputs if name.endswith("token_type_ids")}
            inputs["input_ids"] = row.masked_fill(is_image, self._pictures.image_token)
            inputs["attention_mask"] = torch.ones_like(row)
            states.append(self._model.base_model(**self._on_device(inputs), **options).last_hidden_state)
        return SimpleNamespace(last_hidden_state=torch.cat(states))

    def _on_device(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return {
            n: v.to(self.device, self.dtype if v.is_floating_point() else None) for n, v in inputs.items()
        }
