// covey simulate --plugin examples/focal-loss.mjs --set 'train.loss={ name: focal, gamma: 1 }'
import { crossEntropy } from 'covey-fl/kernels';
import { z } from 'covey-fl/methods';
import { defineLoss } from 'covey-fl/models';

/** Focal loss (Lin et al., 2017): cross-entropy, with less weight on the rows that the model already gets right. */
export default defineLoss({
  name: 'focal',
  objective: 'classification',
  options: z.strictObject({ gamma: z.number().min(0).default(2) }),
  loss(logits, labels, { gamma }) {
    const losses = crossEntropy(logits, labels);
    const trueClassProbability = losses.neg().exp();
    // The floor keeps the logarithm finite for a row that the model is sure of.
    const error = trueClassProbability.neg().add(1).maximum(1e-6);
    return error.log().mul(gamma).exp().mul(losses);
  },
});
