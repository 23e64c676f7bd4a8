# Two sites fine-tune SmolLM2-1.7B on GSM8K's word problems, with 4-bit frozen weights and a LoRA adapter.
# It is sized for two cores, so it takes only a few short problems from GSM8K's train.jsonl and test.jsonl:
#   awk 'length < 260' train.jsonl | sed -n 1,6p > north.jsonl
#   awk 'length < 260' train.jsonl | sed -n 7,12p > south.jsonl
#   awk 'length < 260' test.jsonl | sed -n 1,8p > held-out.jsonl
#   covey server gsm8k.yaml --out run --listen 127.0.0.1:7433 --set server.data=held-out.jsonl
#   covey client 127.0.0.1:7433 --data north.jsonl --threads 1 --memory 3GB    # and the same with south.jsonl
rounds: 3
method: fedavg
model: { name: HuggingFaceTB/SmolLM2-1.7B-Instruct, quantize: int4, lora: { rank: 8, alpha: 16 } }
clients: { count: 2, quorum: 2, deadlineSeconds: 1800 }
data: { testFraction: 0 }
train: { steps: 1, batchSize: 2, clipNorm: 1, optimizer: { name: adamw, lr: 0.002 } }
