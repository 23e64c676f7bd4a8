# Three shops teach MiniLM to route support tickets. Only a linear head of 5 kB travels in a round.
# The tickets are made up. The first run downloads 90 MB from the Hugging Face Hub. Afterwards:
#   covey predict RUN_FOLDER --data examples/tickets.csv
rounds: 30
method: { name: fedadam, lr: 0.03 }
model: sentence-transformers/all-MiniLM-L6-v2
data:
  path: tickets.csv
  label: desk
  types: { ticket: text }
  partition: { name: column, column: shop }
train: { steps: 1, batchSize: 512, optimizer: { name: sgd, lr: 1, momentum: 0 } }
evaluate: { every: 10 }
