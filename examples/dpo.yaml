# Three shops teach distilgpt2 to prefer a helpful reply to a curt one. Only a LoRA adapter of 0.6 MB travels in a round.
# The replies are made up. The first run downloads 350 MB from the Hugging Face Hub.
rounds: 3
method: { name: dpo, beta: 0.1 }
model: { name: distilbert/distilgpt2, lora: { rank: 8, alpha: 16 } }
data: { path: replies.jsonl, partition: { name: column, column: shop } }
train: { batchSize: 4, optimizer: { name: adamw, lr: 0.001 }, lrSchedule: cosine }
