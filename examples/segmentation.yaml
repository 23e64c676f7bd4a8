# A U-Net learns to mark the discs in noisy images that also hold squares. The images are synthetic.
rounds: 15
model: { name: unet, channels: [8, 16, 32] }
data:
  path: discs # with the subfolders images/ and masks/
  task: segmentation
clients: { count: 3 }
train: { epochs: 2, batchSize: 4, optimizer: { name: adam, lr: 0.005 } }
