"""Fine-tune LoRA adapters on a checkpointed Qwen2 and merge them into its weights."""

import torch
from peft import LoraConfig, get_peft_model
from transformers import Qwen2Config, Qwen2ForCausalLM

torch.manual_seed(20)
config = Qwen2Config(
    vocab_size=80,
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=2,
    num_attention_heads=2,
    num_key_value_heads=1,
    initializer_range=0.1,
    use_cache=False,
)
base = Qwen2ForCausalLM(config)
base.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
adapters = LoraConfig(task_type="CAUSAL_LM", r=4, target_modules=["q_proj", "v_proj"])
model = get_peft_model(base, adapters).cuda().train()
trainable = [p for p in model.parameters() if p.requires_grad]
optimizer = torch.optim.AdamW(trainable, lr=1e-2, eps=1e-6, fused=True)
tokens = torch.randint(80, (4, 16)).cuda()

losses = []
for _ in range(4):
    loss = model(input_ids=tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.item())
merged = model.merge_and_unload().eval()
with torch.inference_mode():
    losses.append(merged(input_ids=tokens, labels=tokens).loss.item())
print("RESULT", [round(v, 4) for v in losses])
