title: LaDa on chains of arithmetic. The server has never seen multiplication, which one of three clients owns.
seeds: [31, 32, 33, 34, 35]
metrics: [passAt1, passAt1.plus, passAt1.minus, passAt1.times, serverPassAt1, toServer.mean, toClients.mean]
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
  train: { steps: 150, batchSize: 16, optimizer: { lr: 0.002 } }
  sampling: { maxTokens: 40 }
  evaluate: { every: 3, on: own, responses: greedy }
arms:
  "clean pool: lada":
    public.generate: chains
    method: &lada { name: lada, host: &host { name: fedmkt, epochs: 4, batchSize: 12, lr: 0.0007, topK: 4 } }
  "clean pool: fedmkt": { public.generate: chains, method: *host }
  "clean pool: fedmkt with rehearsal": { public.generate: chains, method: &rehearsal { <<: *host, rehearsal: 1 } }
  "noisy pool: lada": { public.generate: &noisy { name: chains, noisy: 0.3, hard: 0.2 }, method: *lada }
  "noisy pool: fedmkt with rehearsal": { public.generate: *noisy, method: *rehearsal }
  # The pool takes 100 steps a round, which a client that is alone spends on its own records.
  alone: &alone
    public.generate: chains
    method: { name: fedmkt, toServer: false, toClients: false }
    train.steps: 250
  # These two are scored by the last digit alone.
  "final answers: lada":
    public.generate: { name: chains, finalAnswersOnly: true }
    verifier: number
    method: { <<: *lada, finalAnswersOnly: true }
  "final answers: alone": { <<: *alone, verifier: number }
compare:
  - ["clean pool: lada", "clean pool: fedmkt"]
  - ["clean pool: lada", "clean pool: fedmkt with rehearsal"]
  - ["noisy pool: lada", "noisy pool: fedmkt with rehearsal"]
  - ["clean pool: lada", alone]
  - ["noisy pool: lada", alone]
  - ["final answers: lada", "final answers: alone"]
