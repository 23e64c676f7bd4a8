title: LaDa on chains of arithmetic. The server has never seen multiplication, which one of three clients owns.
seeds: [21, 22, 23, 24, 25]
metrics: [passAt1, passAt1.plus, passAt1.minus, passAt1.times, serverPassAt1, toServer.mean, toClients.mean]
job:
  rounds: 2
  server:
    model:
      name: gpt
      layers: 2
      width: 128
      context: 56
      tokenizer: &characters { alphabet: "0123456789+-*<>=,.?" }
      pretrain: { generate: { name: chains, operators: "+-", rows: 20000 }, steps: 2000, batchSize: 32, lr: 0.002 }
    data: { generate: { name: chains, operators: "*" } }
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
  evaluate: { every: 2, on: own, responses: greedy }
arms:
  "clean pool: lada":
    public.generate: &clean { name: chains, rows: 240 }
    method: &lada { name: lada, host: &host { name: fedmkt, epochs: 2, batchSize: 12, lr: 0.0007, topK: 4 } }
  "clean pool: fedmkt": { public.generate: *clean, method: *host }
  "noisy pool: lada": { public.generate: &noisy { name: chains, rows: 240, noisy: 0.3, hard: 0.2 }, method: *lada }
  "noisy pool: fedmkt with rehearsal": { public.generate: *noisy, method: &rehearsal { <<: *host, rehearsal: 1 } }
  # The pool takes 40 steps a round, which a client that is alone spends on its own records.
  alone:
    public.generate: *clean
    method: { name: fedmkt, toServer: false, toClients: false }
    train.steps: 130
compare:
  - ["clean pool: lada", "clean pool: fedmkt"]
  - ["noisy pool: lada", "noisy pool: fedmkt with rehearsal"]
  - ["clean pool: lada", alone]
  - ["noisy pool: lada", alone]
