# Four publishers learn to recommend articles to generated readers, who like up to four genres each.
# "hashed" needs no download. For real titles, leave the encoder out, and name a MIND or MovieLens folder in data.path.
rounds: 6
method: elstar
model: { encoder: hashed, width: 64, prototypes: 16, longTerm: 8, shortTerm: 4, coverage: 0.8 }
data: { generate: { name: tastes, genres: 4 }, partition: dirichlet }
clients: { count: 4 }
evaluate: { every: 2 }
