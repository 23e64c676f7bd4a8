title: LaDa on chains of arithmetic. The server has never seen multiplication, which one of three clients owns.
seeds: [11, 12, 13, 14, 15]
metrics: [passAt1, passAt1.plus, passAt1.minus, passAt1.times, serverPassAt1, toServer.mean, toClients.mean, bytesUp]
job:
  rounds: 3
  server:
    model:
      name: gpt
      layers: 2
      width: 128
      context: 56
      tokenizer: &characters { alphabet: "0123456789+-*<>=,.?" }
      pretrain: { generate: { name: chains, operators: "+-", rows: 20000 }, steps: 2000, batchSize: 32, lr: 0.002 }
    data: { generate: { name: chains, operators: "*" } }
  public: { generate: chains }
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
        data: { generate: { name: chains, operators: "+", rows: 64 } }
      - name: minus
        model: { name: gpt, layers: 2, width: 80, context: 56, tokenizer: *characters, pretrain: *form }
        data: { generate: { name: chains, operators: "-", rows: 64 } }
      - name: times
        model: { name: gpt, layers: 3, width: 64, context: 56, tokenizer: *characters, pretrain: *form }
        data: { generate: { name: chains, operators: "*", rows: 64 } }
  train: { epochs: 25, batchSize: 16, optimizer: { lr: 0.002 } }
  sampling: { maxTokens: 40 }
  evaluate: { on: own, responses: greedy }
  evaluate.every: 3
cells:
  clean pool: {}
  noisy pool: { public.generate: { name: chains, noisy: 0.3, hard: 0.2 } }
arms:
  alone: { method: { name: fedmkt, toServer: false, toClients: false }, public.generate: chains }
  fedmkt: { method: &host { name: fedmkt, epochs: 4, batchSize: 12, lr: 0.0007 } }
  lada, random filter: { method: { name: lada, host: *host, filter: random } }
  lada: { method: { name: lada, host: *host } }
