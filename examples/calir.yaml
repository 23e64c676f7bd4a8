# Four storefronts learn to search one generated catalogue, by its category tree and then by semantic IDs.
# "hashed" needs no download. For real queries, leave the encoder out, and name an ESCI folder in data.path.
rounds: 6
method: calir
model: { encoder: hashed, codes: 16, branches: [3, 3], categories: 2, tokenizerSteps: 200 }
data: { generate: shop }
clients: { count: 4 }
evaluate: { every: 3 }
