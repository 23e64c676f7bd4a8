# Four libraries learn to find generated papers by questions that share no word with them, and by one facet of another paper.
# "hashed" needs no download. For real text, leave the encoder out, and name a BEIR folder in data.path.
rounds: 12
method: unifar
model: { encoder: hashed }
data: { generate: library }
clients: { count: 4 }
train: { epochs: 4, optimizer: { lr: 0.003 } }
evaluate: { every: 4 }
