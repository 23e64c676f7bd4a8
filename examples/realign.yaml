# Four shops learn to keep generated products that break a query's budget, colour, material or exclusion from the top of a list.
# "hashed" needs no download. For real queries, leave the encoder out, and name an ESCI folder in data.path.
rounds: 15
method: realign
model: { encoder: hashed, policyRate: 1 }
data: { generate: shop }
clients: { count: 4 }
evaluate: { every: 5 }
