export { initialWeights, type Layer, Pass, sequential } from './layer.js';
export { batchNorm, conv2d, dropout, embedding, flatten, linear, maxPool, relu } from './layers.js';
export { createOptimizer, type Optimizer, type OptimizerOptions } from './optimizers.js';
