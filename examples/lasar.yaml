# Four shops train a recommender in three stages: to write semantic IDs, to reason silently first, and to reason no longer than helps.
# "hashed" needs no download. For real titles, leave the encoder out, and name a folder in data.path.
rounds: 10
method: lasar
model: { encoder: hashed, levels: 2, codes: 24, stages: { plain: 4, latent: 3 }, stepCost: 0.05 }
data: { generate: { name: tastes, users: 400, genres: 2 } }
clients: { count: 4 }
evaluate: { every: 7 }
