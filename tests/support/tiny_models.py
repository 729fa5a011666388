"""Checkpoints of the real architectures, with tiny random weights and a tokenizer of single bytes."""

import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

SPECIAL = ["<end>", "<image>", "<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>"]
SPECIAL += ["<img>", "</img>", "<IMG_CONTEXT>", "<video>", "<think>", "</think>"]
TEMPLATE = (
    "{% for turn in messages %}{{ turn.role }}:"
    "{% if turn.content is string %}{{ turn.content }}{% else %}"
    "{% for part in turn.content %}{{ 'IMAGE' if part.type == 'image' else part.text }}{% endfor %}"
    "{% endif %}<end>{% endfor %}assistant:{% if enable_thinking %}<think>\n{% endif %}"
)
SMALL = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
# Large weights make a reply depend on every token before it.
TEXT = {**SMALL, "num_key_value_heads": 2, "vocab_size": 256 + len(SPECIAL), "initializer_range": 0.3}
TEXT |= {"max_position_embeddings": 1024, "bos_token_id": None, "eos_token_id": 256, "pad_token_id": 256}
CLIP = {**SMALL, "model_type": "clip_vision_model", "image_size": 28, "patch_size": 14}
CROP = {"size": {"shortest_edge": 28}, "crop_size": {"height": 28, "width": 28}}


def tokenizer(**named):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.add_special_tokens(SPECIAL)
    return tf.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>", extra_special_tokens=named)


def token(text):
    return 256 + SPECIAL.index(text)


def llava(language="llama", patch_size=14):
    text = {**TEXT, "model_type": language}
    config = tf.LlavaConfig(vision_config=CLIP, text_config=text, image_token_index=token("<image>"))
    known = {"vision_feature_select_strategy": "default", "num_additional_image_tokens": 1} if patch_size else {}
    template = TEMPLATE.replace("IMAGE", "<image>")
    images = tf.CLIPImageProcessor(**CROP)
    return config, tf.LlavaProcessor(images, tokenizer(), patch_size=patch_size, chat_template=template, **known)


def llava_next():
    grid = {"image_grid_pinpoints": [[28, 56], [56, 28], [56, 56]]}
    text = {**TEXT, "model_type": "llama"}
    config = tf.LlavaNextConfig(vision_config=CLIP, text_config=text, image_token_index=token("<image>"), **grid)
    processor = tf.LlavaNextProcessor(
        tf.LlavaNextImageProcessor(**CROP, **grid),
        tokenizer(),
        patch_size=14,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=TEMPLATE.replace("IMAGE", "<image>"),
    )
    return config, processor


def qwen(config_class, processor_class, **vision):
    config = config_class(
        text_config={
            **TEXT,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]},
        },
        vision_config={"depth": 1, "num_heads": 2, "hidden_size": 32, **vision},
        image_token_id=token("<|image_pad|>"),
        video_token_id=token("<|video_pad|>"),
        vision_start_token_id=token("<|vision_start|>"),
        vision_end_token_id=token("<|vision_end|>"),
    )
    template = TEMPLATE.replace("IMAGE", "<|vision_start|><|image_pad|><|vision_end|>")
    parts = tf.Qwen2VLImageProcessor(), tokenizer(), tf.Qwen2VLVideoProcessor()
    return config, processor_class(*parts, chat_template=template)


def internvl():
    config = tf.InternVLConfig(
        vision_config={**SMALL, "image_size": [56, 56], "patch_size": [14, 14]},
        text_config={**TEXT, "model_type": "qwen2"},
        image_token_id=token("<IMG_CONTEXT>"),
        image_seq_length=4,
    )
    words = tokenizer(
        start_image_token="<img>", end_image_token="</img>", context_image_token="<IMG_CONTEXT>", video_token="<video>"
    )
    parts = tf.GotOcr2ImageProcessor(size={"height": 56, "width": 56}), words, tf.InternVLVideoProcessor()
    template = TEMPLATE.replace("IMAGE", "<IMG_CONTEXT>")
    return config, tf.InternVLProcessor(*parts, image_seq_length=4, chat_template=template)


def text_only():
    words = tokenizer()
    words.chat_template = TEMPLATE
    return tf.LlamaConfig(**TEXT), words


FAMILIES = {
    "LLaVA-1.5": llava,
    "HuatuoGPT-Vision": lambda: llava("qwen2", patch_size=None),
    "LLaVA-1.6": llava_next,
    "Qwen2-VL": lambda: qwen(tf.Qwen2VLConfig, tf.Qwen2VLProcessor, embed_dim=32),
    "Qwen2.5-VL": lambda: qwen(tf.Qwen2_5_VLConfig, tf.Qwen2_5_VLProcessor, out_hidden_size=32, intermediate_size=48),
    "InternVL": internvl,
    "text-only": text_only,
}


def save(family, folder):
    config, processor = FAMILIES[family]()
    torch.manual_seed(0)
    maker = tf.AutoModelForCausalLM if family == "text-only" else tf.AutoModelForImageTextToText
    model = maker.from_config(config)
    # As Qwen2-VL's does. Neither may reach a reply.
    model.generation_config.update(do_sample=True, top_k=1, repetition_penalty=1.5)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return f"hf:{folder}"
