# Four hospitals train on made-up admissions, with differential privacy for each patient. Each site adds the noise itself.
# Its twin with no privacy: --set privacy.dp=false
rounds: 10
model: linear
data:
  path: admissions.csv
  partition: { name: column, column: hospital }
  entity: patient
  label: sepsis
  # These stand in for the sites' statistics, so take them from what is commonly known, and not from the data.
  labels: [no, yes]
  features:
    - { name: age, type: number, range: [18, 100] }
    - { name: lactate, type: number, range: [0, 6] }
    - { name: ward, type: category, values: [intensive, medical, surgical] }
# A site has about 300 patients to train on, so a step draws about 30.
train: { batchSize: 30, optimizer: { name: sgd, lr: 0.3, momentum: 0 } }
privacy:
  dp: { unit: entity, epsilon: 2, sampleRate: 0.1 }
