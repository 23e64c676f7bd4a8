# Two small models learn a cipher from each other. Each starts out knowing 8 letters that the other does not.
# For the baseline, where each is on its own: --set method=gspo
rounds: 60
method: hacpo
public: { generate: { name: cipher, sets: [1, 2] } }
data: { generate: { name: cipher, sets: [1, 2] } }
clients:
  groups:
    - name: a
      model:
        name: gpt
        layers: 2
        width: 64
        context: 24
        tokenizer: { alphabet: "abcdefghijklmnopqrstuvwxyz012345=ABCDEFGHIJKLMNOP" }
      data: { generate: { name: cipher, sets: [1, 2], reliability: [0.99, 0.95, 0.0625] } }
    - name: b
      model:
        name: gpt
        layers: 2
        width: 96
        context: 24
        tokenizer: { alphabet: "PONMLKJIHGFEDCBA=543210zyxwvutsrqponmlkjihgfedcba" }
      data: { generate: { name: cipher, sets: [1, 2], reliability: [0.99, 0.0625, 0.95] } }
train: { warmStart: { steps: 500, batchSize: 32, lr: 0.002 } }
sampling: { maxTokens: 9 }
evaluate: { every: 10, responses: exact }
