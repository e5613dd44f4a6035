"""Generate greedily from a tiny Llama with a left-padded batch and a key-value cache."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(19)
config = LlamaConfig(
    vocab_size=96,
    hidden_size=64,
    intermediate_size=128,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    initializer_range=0.2,
    pad_token_id=0,
)
model = LlamaForCausalLM(config).cuda().eval()
prompts = torch.randint(3, 96, (2, 7))
prompts[1, :3] = 0
prompts = prompts.cuda()

output = model.generate(
    input_ids=prompts,
    attention_mask=(prompts != 0).long(),
    do_sample=False,
    min_new_tokens=5,
    max_new_tokens=5,
    repetition_penalty=1.2,
    return_dict_in_generate=True,
    output_logits=True,
)
tokens = output.sequences[:, 7:].flatten().tolist()
print("RESULT", [*tokens, round(output.logits[-1].norm().item(), 4)])
