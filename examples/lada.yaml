# Three small models, each with its own operator, and a larger one on the server that has never seen multiplication.
# They teach each other on a public pool. The first run pretrains the server's model.
# For the baseline, the host alone: --set method=fedmkt
rounds: 3
method: lada
server:
  model:
    name: gpt
    layers: 2
    width: 128
    context: 56
    tokenizer: &characters { alphabet: "0123456789+-*<>=,.?" }
    pretrain: { generate: { name: chains, operators: "+-", rows: 20000 }, steps: 1000, batchSize: 32, lr: 0.002 }
  data: { generate: { name: chains, operators: "*" } }
public: { generate: chains }
data: { generate: chains }
clients:
  groups:
    - name: plus
      model: { name: gpt, layers: 2, width: 64, context: 56, tokenizer: *characters }
      data: { generate: { name: chains, operators: "+" } }
    - name: minus
      model: { name: gpt, layers: 2, width: 80, context: 56, tokenizer: *characters }
      data: { generate: { name: chains, operators: "-" } }
    - name: times
      model: { name: gpt, layers: 3, width: 64, context: 56, tokenizer: *characters }
      data: { generate: { name: chains, operators: "*" } }
train: { epochs: 12, batchSize: 16, optimizer: { lr: 0.002 } }
sampling: { maxTokens: 40 }
evaluate: { on: own, responses: greedy }
