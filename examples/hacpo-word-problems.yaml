# Two sites with different pretrained models teach each other to turn word problems into expressions. One has worked answers
# for + and -, and the other for * and /. docs/methods/hacpo.md has the commands that cut these files from SVAMP.json.
#   covey server hacpo-word-problems.yaml --out run --listen 127.0.0.1:7433
#   covey client 127.0.0.1:7433 --group gpt2 --name gpt2 --data sums --state gpt2
#   covey client 127.0.0.1:7433 --group smol --name smol --data products --state smol
rounds: 3
method: hacpo
verifier: expression
public: pool.jsonl
# The three `data` keys are for covey simulate. A real site gives its own with --data.
data: { path: sums }
clients:
  deadlineSeconds: 1800
  groups:
    - name: gpt2
      model: { name: distilbert/distilgpt2, chat: false, lora: { targets: [c_attn, c_proj, c_fc] } }
      data: sums
    - name: smol
      model:
        { name: HuggingFaceTB/SmolLM2-135M-Instruct, chat: false, lora: { targets: [q_proj, k_proj, v_proj, o_proj] } }
      data: products
train:
  warmStart: { steps: 50, batchSize: 4, lr: 0.002 }
sampling: { maxTokens: 12 }
evaluate: { every: 3 }
