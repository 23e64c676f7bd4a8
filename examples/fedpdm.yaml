# FedPDM on the embedded e-mails, across four mailboxes with skewed labels. It needs no download.
# Add --set method=local for the baseline, or --leakage for a report on what the uploads give away.
rounds: 10
method: fedpdm
model: { name: mlp, hidden: [32, 32] }
data: { partition: { name: dirichlet, alpha: 0.3 } }
clients: { count: 4 }
train: { steps: 60, batchSize: 32, optimizer: { name: adam, lr: 0.001 } }
