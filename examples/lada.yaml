# Three small models, each with its own operator, and a larger one on the server that has never seen multiplication.
# They teach each other on a public pool. The first run pretrains all four, which takes a few minutes.
# For the baseline, the host alone: --set 'method={ name: fedmkt, epochs: 2, batchSize: 12, lr: 0.0007, topK: 4 }'
rounds: 2
method: { name: lada, host: { name: fedmkt, epochs: 2, batchSize: 12, lr: 0.0007, topK: 4 } }
server:
  model:
    name: gpt
    layers: 2
    width: 128
    context: 56
    tokenizer: &characters { alphabet: "0123456789+-*<>=,.?" }
    pretrain: { generate: { name: chains, operators: "+-", rows: 20000 }, steps: 2000, batchSize: 32, lr: 0.002 }
  data: { generate: { name: chains, operators: "*" } }
public: { generate: { name: chains, rows: 240 } }
data: { generate: chains }
clients:
  groups:
    - name: plus
      model:
        {
          name: gpt,
          layers: 2,
          width: 64,
          context: 56,
          tokenizer: *characters,
          pretrain:
            &form { generate: { name: chains, operators: "<>", rows: 10000 }, steps: 500, batchSize: 16, lr: 0.002 },
        }
      data: { generate: { name: chains, operators: "+", rows: 96 } }
    - name: minus
      model: { name: gpt, layers: 2, width: 80, context: 56, tokenizer: *characters, pretrain: *form }
      data: { generate: { name: chains, operators: "-", rows: 96 } }
    - name: times
      model: { name: gpt, layers: 3, width: 64, context: 56, tokenizer: *characters, pretrain: *form }
      data: { generate: { name: chains, operators: "*", rows: 96 } }
train: { steps: 90, batchSize: 16, optimizer: { lr: 0.002 } }
sampling: { maxTokens: 40 }
evaluate: { on: own, responses: greedy }
