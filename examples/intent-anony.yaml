# Four clients learn why fictional authors write, and which words hint at who they are. Then: covey anonymize 'TEXT' --model run
# "hashed" needs no download. For real posts, leave the encoder out, and name a file of posts in data.path.
rounds: 10
method: intent-anony
model: { encoder: hashed }
data: { generate: authors }
clients: { count: 4 }
train: { epochs: 3 }
evaluate: { every: 5 }
