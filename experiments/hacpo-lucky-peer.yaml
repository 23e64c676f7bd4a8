title: A peer that is right by luck. One agent adds correctly, and the other writes a random digit at each step.
seeds: [11, 12, 13, 14, 15]
metrics: [passAt1, passAt1.sound, passAt1.lucky, peersRightBelow.mean, peersWrongBelow.mean]
starts:
  # One pair of warm starts serves every seed.
  sound: &start
    seed: 101
    method: central
    rounds: 1
    model: { name: gpt, layers: 2, width: 64, context: 40, tokenizer: { alphabet: "0123456789+=,.?" } }
    data.generate: { name: chains, operators: "+", rows: 26000 }
    train: { steps: 800, batchSize: 32, clipNorm: 1, optimizer: { name: adam, lr: 0.002 } }
  lucky:
    <<: *start
    model.width: 48
    model.tokenizer.alphabet: "?.,=+9876543210"
    data.generate.noisy: 1
    train.steps: 400
job:
  rounds: 30
  verifier: number
  public.generate: { name: chains, operators: "+", rows: 2000 }
  data.generate: { name: chains, operators: "+", rows: 2 }
  clients.groups:
    - { name: sound, model: { name: pretrained, from: $sound, lora: false } }
    - { name: lucky, model: { name: pretrained, from: $lucky, lora: false } }
  sampling.maxTokens: 24
  evaluate: { every: 30, responses: greedy }
  # The reward is for the last digit, and the score for the whole chain.
  probe: { name: problems, trained: true, verifier: exact }
arms:
  hacpo: { method: hacpo }
  naive sharing: { method: { name: hacpo, naive: true } }
  gspo: { method: gspo }
