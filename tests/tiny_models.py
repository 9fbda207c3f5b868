"""Real architectures at a tiny size, with random weights and SmolLM2's tokenizer format."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
WORDS = (
    "Predict the person's score for the last case, as one digit from (least) to (most). Now predict. "
    'Case: "good" Case A: Case B: Person Score: Their usual scores, low to high good bad food wine staff '
    "system user assistant How is it? mood kind harsh"
)
QWEN = {
    "num_hidden_layers": 4,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
}


def tiny_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=512,
        special_tokens=["<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([WORDS], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|im_end|>", chat_template=TEMPLATE
    )


def tiny_model(family, **changes):
    sizes = {
        "vocab_size": 512,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "max_position_embeddings": 1024,
        "initializer_range": 0.15,
        "bos_token_id": 0,
        "eos_token_id": 1,
    }
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        family, **sizes | (QWEN if "qwen3_5" in family else {}) | changes
    )
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("A_log"):
            parameter.data.fill_(-4)  # A slow decay, so that a lost recurrent state would show.
    return model


def save_tiny(family, folder):
    tiny_model(family).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return str(folder)


def save_tiny_vision(folder):
    tokenizer, parts = tiny_tokenizer(), "{% for p in m.content %}{{ p.text or '<image>' }}{% endfor %}"
    template = TEMPLATE.replace(
        "{{ m.content }}",
        "{{ m.content if m.content is string }}"
        + parts.replace("m.content", "m.content if m.content is not string"),
    )
    tokenizer.chat_template = template
    sizes = {"size": {"longest_edge": 32}, "max_image_size": {"longest_edge": 32}}
    pictures = transformers.Idefics3ImageProcessorPil(**sizes)
    transformers.Idefics3Processor(
        pictures, tokenizer, image_seq_len=4, chat_template=template
    ).save_pretrained(folder)
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Idefics3Config(
        vision_config=vision | {"image_size": 32, "patch_size": 8},
        text_config=tiny_model("llama", vocab_size=600).config.to_dict(),
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=1,
    )
    transformers.Idefics3ForConditionalGeneration(config).save_pretrained(folder)
    return str(folder)
