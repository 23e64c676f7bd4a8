# Four shops give generated items semantic IDs, though most items have only a text or only an image, and then learn to recommend them.
# For real items, name a folder with NAME.inter.json and two .npy files in data.path.
rounds: 16
method: { name: unpair-gr, tokenizer: { rounds: 10, epochs: 20 } }
model: { levels: 2, codes: 24 }
data: { generate: { name: tastes, users: 400, paired: 0.4 } }
clients: { count: 4 }
evaluate: { every: 8 }
