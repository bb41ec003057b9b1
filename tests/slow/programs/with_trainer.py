"""Train a tiny GPT-2, with random weights, in Hugging Face's Trainer."""

import os

import torch
from report import report
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

config = GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
model = GPT2LMHeadModel(config)
texts = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(16, (32, 8))]
arguments = TrainingArguments(
    os.environ["OARLOCK_OUTPUT_DIR"], use_cpu=True, max_steps=2, save_strategy="no", report_to="none", disable_tqdm=True
)
Trainer(model, arguments, train_dataset=texts).train()
report(model)
# The Trainer keeps gloo's threads alive, and one that frees a tensor while Python shuts down aborts (pytorch#179291).
os._exit(0)
