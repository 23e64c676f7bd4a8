# Three shops teach distilgpt2 to route support tickets. Only a LoRA adapter of 0.6 MB travels in a round.
# The tickets are made up. The first run downloads 350 MB from the Hugging Face Hub. Afterwards:
#   covey predict RUN_FOLDER --prompt $'My heater broke after a week.\n'
rounds: 8
method: fedavg
model: { name: distilbert/distilgpt2, lora: { rank: 8, alpha: 16 } }
data: { path: tickets.jsonl, partition: { name: column, column: shop } }
train: { epochs: 2, batchSize: 4, clipNorm: 1, optimizer: { name: adamw, lr: 0.003 } }
evaluate: { every: 2 }
